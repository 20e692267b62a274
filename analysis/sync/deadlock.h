#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool.h"

namespace cudaemu::analysis {

/// Where the live threads of a warp's cluster stand, and what they wait for: one site for each place.
std::vector<FindingSite> whereThreadsWait(const emulator::Warp& warp);

Finding describeDeadlock(const emulator::Warp& warp);

}  // namespace cudaemu::analysis
