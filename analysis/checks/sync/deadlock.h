#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool/operations.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Where the live threads of a warp's cluster stand, and what they wait for: one site for each place.
std::vector<FindingSite> whereThreadsWait(const emulator::WarpView& warp);

/// Where the host's threads stand, and what they do.
std::vector<FindingSite> whereHostIs(std::span<const emulator::HostActivity> threads);

Finding describeDeadlock(const emulator::WarpView& warp);

}  // namespace cudaemu::analysis
