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

/// If a trap is that of `grid.sync()` in a launch that is not cooperative, makes its finding say so.
void explainGridBarrier(Finding& trap, const emulator::Launch& launch, const emulator::Site& site);

}  // namespace cudaemu::analysis
