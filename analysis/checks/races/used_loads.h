#pragma once

#include <vector>

#include "emulator/tool/code.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// In which threads the value of each weak global load can matter.
///
/// A compiler of tiles, such as Triton, gives a copy of a scalar or a small block to each thread, and lets only one
/// store it. So in `*p += 1` the others load `*p` in a race with that store, and then drop what they got. Whatever such
/// a lane reads, the kernel does the same, so it is left out of the race checks. A lane whose copy does reach a store,
/// an address or another lane is checked as ever.
///
/// Only a kernel whose text fixes the size of its blocks, with `.reqntid`, has any such lane.
class UsedLoads {
 public:
  /// It takes a kernel's entry, whose instructions are the first sites.
  explicit UsedLoads(const ptx::Function& code);

  bool leavesOutAny() const { return !lanes_.empty(); }
  /// All lanes, for any other site than such a load.
  emulator::Mask lanesOf(uint32_t site, unsigned warp) const {
    return site < lanes_.size() && !lanes_[site].empty() ? lanes_[site][warp] : emulator::kAllLanes;
  }

 private:
  std::vector<std::vector<emulator::Mask>> lanes_;  ///< By site, and then by warp.
};

}  // namespace cudaemu::analysis
