#pragma once

#include <cstdint>
#include <vector>

#include "emulator/host/threads.h"

// What Linux tells of the program's threads.

namespace cudaemu::emulator {

struct OtherThread {
  enum class State : uint8_t { Running, Sleeping, Waiting };  ///< A sleep ends by itself.

  ThreadId id;
  State state;
  uint64_t pauses;  ///< How often it has stopped of its own accord.
};

/// All but the calling thread and our own.
std::vector<OtherThread> otherThreads();
bool isProgramsOnlyThread();
/// Whether the calling thread is one of ours, and never runs the program's code.
bool isDeviceThread();
/// Whether a debugger is attached.
bool isTraced();

}  // namespace cudaemu::emulator
