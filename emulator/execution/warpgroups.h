#pragma once

#include <array>

#include "emulator/common/lanes.h"

namespace cudaemu::emulator {

class Warp;

/// The wgmma-groups of a block (PTX ISA 9.7.15.7). Each warp computes its quarter of a `wgmma.mma_async` as it issues
/// it, so a group is complete once every live warp of the warpgroup has committed it.
class Warpgroups {
 public:
  void clear();
  void commit(Warp& warp);
  /// Whether all but the `pending` newest of the warp's groups are complete. If not, the warp must park at
  /// `Block::kWarpgroupBarrier`, and is released once they are.
  bool await(const Warp& warp, uint64_t pending);
  /// Releases the warps whose wait ends now that `warp` has committed or exited.
  void wake(Warp& warp);
  bool hasWaiters() const { return waiting_ != 0; }

 private:
  bool isComplete(const Warp& warp) const;

  std::array<uint64_t, kWarpSize> committed_{};  ///< By warp.
  std::array<uint64_t, kWarpSize> awaited_{};
  uint32_t committers_ = 0;
  uint32_t waiting_ = 0;
};

}  // namespace cudaemu::emulator
