#pragma once

#include <optional>

#include "emulator/host/host_stack.h"
#include "emulator/host/threads.h"

namespace cudaemu::process {

/// Another thread of this process, at one moment.
struct ThreadSample {
  /// A thread in a system call is left alone, since a signal would cut a sleep short. One that runs gets SIGURG, unless
  /// the program has a use for that. Gives nothing if the thread could not be seen.
  static std::optional<ThreadSample> of(emulator::ThreadId thread);

  bool isInSystemCall = false;
  bool waitsForThread = false;    ///< With no time limit.
  bool waitsForInput = false;     ///< On a file or a socket, perhaps for a limited time.
  bool waitsForEvents = false;    ///< On any of several, as an event loop does.
  bool waitsForRelative = false;  ///< For a child, or on a pipe other than the standard input.
  size_t state = 0;               ///< A hash of its registers and the top of its stack.
  emulator::HostStack stack{};    ///< A guess, from the words there that look like return addresses.
};

}  // namespace cudaemu::process
