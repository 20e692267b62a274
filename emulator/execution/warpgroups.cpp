#include "emulator/execution/warpgroups.h"

#include <algorithm>
#include <utility>

#include "emulator/execution/block.h"

namespace cudaemu::emulator {

void Warpgroups::clear() {
  for (const unsigned warp : LanesOf{std::exchange(committers_, 0)}) committed_[warp] = 0;
  waiting_ = 0;
}

void Warpgroups::commit(Warp& warp) {
  ++committed_[warp.index];
  committers_ |= laneBit(warp.index);
  wake(warp);
}

bool Warpgroups::await(const Warp& warp, uint64_t pending) {
  awaited_[warp.index] = committed_[warp.index] - std::min(committed_[warp.index], pending);
  if (isComplete(warp)) return true;
  waiting_ |= laneBit(warp.index);
  return false;
}

void Warpgroups::wake(Warp& warp) {
  for (const unsigned index : LanesOf{waiting_ & warpgroupOf(warp.index)}) {
    Warp& waiter = warp.block.warps()[index];
    if (!isComplete(waiter)) continue;
    waiting_ &= ~laneBit(index);
    waiter.release(Block::kWarpgroupBarrier);
  }
}

bool Warpgroups::isComplete(const Warp& warp) const {
  for (const unsigned other : LanesOf{warp.block.liveWarps() & warpgroupOf(warp.index)}) {
    if (committed_[other] < awaited_[warp.index]) return false;
  }
  return true;
}

}  // namespace cudaemu::emulator
