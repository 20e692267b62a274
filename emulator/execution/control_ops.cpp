#include "emulator/execution/control_ops.h"

#include "emulator/execution/block.h"
#include "emulator/execution/grid.h"

namespace cudaemu::emulator {

const Op* branch(const Op& op, Warp& warp) {
  return op.immediate > 0 ? warp.proceed(op.target()) : warp.loopBack(op.target());
}

const Op* branchIf(const Op& op, Warp& warp) {
  const Mask taken = (warp.predicate(op.slots[0]) ^ static_cast<Mask>(op.flags)) & warp.active;
  if (taken == 0) return warp.proceed(op.next());
  if (taken != warp.active) {
    if (op.immediate > 0) {
      warp.sendAhead(taken, op.target());
      return warp.proceed(op.next());
    }
    warp.sendAhead(warp.active & ~taken, op.next());
  }
  return branch(op, warp);
}

const Op* spin(const Op& op, Warp& warp) {
  const bool isAlone = warp.splits().empty();
  const Op* next = warp.spinBack(op.target());
  if (next == suspended() && op.detail != nullptr && isAlone && countLanes(warp.active) > 1)
    warp.block.grid.noteLockout();
  return next;
}

const Op* spinIf(const Op& op, Warp& warp) {
  const Mask taken = (warp.predicate(op.slots[0]) ^ static_cast<Mask>(op.flags)) & warp.active;
  if (taken == 0) return warp.proceed(op.next());
  if (taken != warp.active) warp.sendAhead(warp.active & ~taken, op.next());
  return spin(op, warp);
}

const Op* runUnderGuard(const Op& op, Warp& warp) {
  const Mask all = warp.active;
  const Mask chosen = (warp.predicate(op.slots[0]) ^ static_cast<Mask>(op.flags)) & all;
  if (chosen == all) return warp.proceed(op.next());
  if (chosen == 0) return warp.proceed(op.target());
  warp.activate(chosen);
  const Op* at = warp.runUntil(op.next(), op.target());
  warp.activate(all);
  return at;
}

const Op* notePolling(const Op& op, Warp& warp) {
  warp.notePolling();
  return warp.proceed(op.next());
}

const Op* tallyInstruction(const Op& op, Warp& warp) {
  Tally& tally = warp.block.tallies[op.flags];
  const Mask truths = warp.predicate(op.slots[0]) & warp.active;
  ++tally.warps;
  tally.lanes += warp.active == kAllLanes ? kWarpSize : countLanes(warp.active);
  if (truths != 0 && truths != warp.active) ++tally.partings;
  return warp.proceed(op.next());
}

const Op* announceInstruction(const Op& op, Warp& warp) {
  bool yields = false;
  warp.block.tell(op.site->execution, [&](BlockObserver& observer) {
    yields = yields || observer.onInstruction(warp, *op.site) == BlockObserver::Verdict::Yield;
  });
  return yields ? warp.yield(&op) : op.next();
}

const Op* failUnsupported(const Op& op, Warp& warp) {
  return warp.fail(op, FaultKind::Unsupported, op.as<std::string>());
}

}  // namespace cudaemu::emulator
