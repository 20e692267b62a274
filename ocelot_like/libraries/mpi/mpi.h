#pragma once

#include <optional>

#include "emulator/host/host_stack.h"
#include "emulator/host/threads.h"

namespace cudaemu::mpi {

/// A call that waits for other processes. MPI spins in those, so from outside it looks like work.
struct BlockingCall {
  const char* name;
  void* returnAddress;
  int64_t since;  ///< In nanoseconds of the steady clock.
};

/// The one that a thread is in.
std::optional<BlockingCall> blockingCallOf(emulator::ThreadId thread);

}  // namespace cudaemu::mpi
