#pragma once

#include <optional>
#include <string>

#include "emulator/tool/host_watch.h"

// The program's variables on the stack and in static storage, from its symbols and debug information.

namespace cudaemu::analysis {

struct HostOverrun {
  std::string what;            ///< "the local variable totals"
  uint64_t room;               ///< From the start of the range.
  bool leavesVariable = true;  ///< Otherwise it only runs on into the next members.
};

/// Whether a range that the calling thread has passed to `call` starts in a variable or an array, and leaves it.
std::optional<HostOverrun> findHostOverrun(emulator::HostRange range, const emulator::HostStack& call);

}  // namespace cudaemu::analysis
