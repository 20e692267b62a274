#pragma once

#include <set>

#include "emulator/jit/plan.h"

namespace cudaemu::emulator::jit {

/// The code of one unit of a plan.
struct Reach {
  Reach(const Plan& plan, uint32_t unit);

  /// Those that it may run from their start.
  std::set<ptx::BlockId> blocks;
  std::vector<uint32_t> positions;
  /// Where warps come in: the plan's entries, and the blocks to which other sections send lanes.
  std::vector<uint32_t> entries;
  std::vector<ptx::BlockId> doors;
};

}  // namespace cudaemu::emulator::jit
