#pragma once

#include <map>

#include "emulator/host/host_stack.h"
#include "ocelot_like/device/failure.h"

namespace cudaemu::device {

/// Refusals that left work undone, and that the program has not looked at. Those that remain at its end are findings.
class IgnoredErrors {
 public:
  /// The current call fails so.
  void note(Failure failure, const char* errorName);
  /// This thread has asked for its last error, which only the runtime sets.
  void forgiveRuntimeErrors();
  void report();

 private:
  struct Refusal {
    Failure failure;
    const char* errorName;  ///< Null for a library, whose statuses are its own.
    bool setsLastError;
    emulator::HostStack site;
    uint64_t count;
    bool showsInHandle;  ///< It leaves a graph's handle null, which the program may test in place of the status.
  };

  /// By the serial of the thread, and the stack.
  std::map<std::pair<uint64_t, decltype(emulator::HostStack::returnAddresses)>, Refusal> refusals_;
};

}  // namespace cudaemu::device
