// Barriers and fences (PTX ISA 9.7.13).

#include <atomic>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/operands.h"
#include "emulator/instructions/async/async.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

/// The slots hold the barrier, the thread count and the predicate to reduce. `flags` says whether it waits.
const Op* arrive(const Op& op, Warp& warp) {
  const unsigned leader = firstLane(warp.active);
  const BarrierRequest request{warp.lanes<uint32_t>(op.slots[0])[leader], warp.lanes<uint32_t>(op.slots[1])[leader],
                               op.flags != 0, warp.predicate(op.slots[2]) & warp.active};
  if (request.id >= Block::kBarriers)
    return warp.fail(op, FaultKind::IllegalInstruction, "a block has only barriers 0 to 15");
  if (request.threads % kWarpSize != 0)
    return warp.fail(op, FaultKind::IllegalInstruction, "its thread count is not a multiple of 32");
  return warp.arrive(op, request);
}

const Op* synchroniseBlock(const Op& op, Warp& warp) {
  static constexpr BarrierRequest kEveryone;
  return warp.arrive(op, kEveryone);
}

const Op* countVotes(const Op& op, Warp& warp) {
  writeToAll(warp, op.slots[0], warp.barrierVotes);
  return op.next();
}

/// `flags` is set for `.and`.
const Op* reduceVotes(const Op& op, Warp& warp) {
  warp.setPredicate(op.slots[0],
                    (op.flags != 0 ? warp.barrierVotes == warp.barrierVoters : warp.barrierVotes != 0) ? kAllLanes : 0);
  return op.next();
}

const Op* followVotes(const Op& op, Warp& warp) {
  warp.undefined->passBarrierVote(*op.site);
  return op.next();
}

void decodeBarrier(Decoder& d) {
  d.take("aligned");
  const bool reduces = d.opcode() == Opcode::BarRed;
  const size_t idAt = reduces ? 1 : 0;
  const bool counted = d.operandCount() == (reduces ? 4 : 2);
  if (d.opcode() == Opcode::BarSync && !counted && d.operand(0) == ptx::Operand::ofInteger(0)) {
    d.emit(synchroniseBlock);
    return;
  }
  const Slot id = sourceAs<uint32_t>(d, idAt);
  const Slot threads = counted ? sourceAs<uint32_t>(d, idAt + 1) : d.constant(0, Width::Word);
  const Slot votes = reduces ? sourceAs<bool>(d, d.operandCount() - 1) : d.constant(0, Width::Predicate);
  d.emit(arrive, {id, threads, votes}).flags = d.opcode() == Opcode::BarArrive ? 0 : 1;
  if (!reduces) return;
  const unsigned reduction = d.requireOneOf({"or", "and", "popc"});
  d.type();
  d.emit(reduction == 2 ? countVotes : reduceVotes,
         {reduction == 2 ? destinationAs<uint32_t>(d) : destinationAs<bool>(d)})
      .flags = reduction;
  if (!counted && d.site().tracksDefinedness) d.emit(followVotes);
}

const Op* synchroniseWarp(const Op& op, Warp& warp) {
  return warp.rendezvous(op, Warp::kWarpSync, warp.lanes<Mask>(op.slots[0]));
}

const Op* fence(const Op& op, Warp& warp) {
  // A cluster runs on one worker, so only a wider `fence.sc` needs the host's own.
  if (op.flags != 0) std::atomic_thread_fence(std::memory_order_seq_cst);
  std::atomic_thread_fence(std::memory_order_acq_rel);
  announce(warp, *op.site, Synchronisation::Kind::Fence, warp.active);
  return op.next();
}

struct TensorMapAcquire {
  AddressOperand map;

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active})
      announce(warp, *op.site, Synchronisation::Kind::TensorMapAcquire, laneBit(lane), 0, addressIn(warp, map, lane));
    return true;
  }
};

void decodeFence(Decoder& d) {
  d.takeOrdering();
  const bool isProxy = d.take("proxy");
  if (isProxy) d.requireOneOf({"alias", "async", "async::generic", "tensormap::generic"});
  if (isProxy) d.takeSpace();
  d.takeOneOf({"mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  if (d.operandCount() != 0) return emitDetailed(d, TensorMapAcquire{d.address(d.operand(0), ptx::Space::Generic)});
  d.emit(fence).flags = d.site().ordering() == ptx::Ordering::Sc && d.site().scope() >= ptx::Scope::Gpu ? 1 : 0;
}

const Op* arriveInCluster(const Op& op, Warp& warp) {
  announce(warp, *op.site, Synchronisation::Kind::ClusterArrive, warp.active);
  warp.block.cluster.arrive(warp);
  return op.next();
}

const Op* waitForCluster(const Op& op, Warp& warp) {
  return (warp.block.cluster.arrived(warp) & warp.active) == 0 ? op.next() : warp.park(op, Block::kClusterBarrier);
}

const Op* passClusterBarrier(const Op& op, Warp& warp) {
  announce(warp, *op.site, Synchronisation::Kind::ClusterWait, warp.active);
  return op.next();
}

void decodeClusterBarrier(Decoder& d) {
  d.take("aligned");
  d.takeOrdering();
  const bool waits = d.opcode() == Opcode::BarrierClusterWait;
  d.emit(waits ? waitForCluster : arriveInCluster);
  if (waits) d.emit(passClusterBarrier);
}

/// A dependent launch starts only when the one before it has completed, so this matters only to tools.
const Op* controlDependents(const Op& op, Warp& warp) {
  announce(warp, *op.site, Synchronisation::Kind::GridDependency, warp.active);
  return op.next();
}

}  // namespace

void decodeSynchronise(Decoder& d) {
  switch (d.opcode()) {
    case Opcode::BarSync:
    case Opcode::BarArrive:
    case Opcode::BarRed: return decodeBarrier(d);
    case Opcode::BarWarpSync: d.emit(synchroniseWarp, {sourceAs<Mask>(d, 0)}); return;
    case Opcode::Fence:
    case Opcode::Membar: return decodeFence(d);
    case Opcode::BarrierClusterArrive:
    case Opcode::BarrierClusterWait: return decodeClusterBarrier(d);
    case Opcode::Griddepcontrol:
      d.requireOneOf({"launch_dependents", "wait"});
      d.emit(controlDependents);
      return;
    default: return decodeMbarrier(d);
  }
}

}  // namespace cudaemu::emulator
