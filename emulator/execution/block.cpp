#include "emulator/execution/block.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/pacer.h"
#include "emulator/execution/scheduling_policy.h"
#include "emulator/program/device.h"
#include "emulator/tool/screen.h"
#include "emulator/tool/tensor_memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

/// Deeper calls share their middle frames, or a recursion could make more paths than there is memory for.
constexpr unsigned kMaxPathDepth = 12;

}  // namespace

Block::Block(Grid& owner, Cluster& group, unsigned rankInCluster)
    : BlockView(owner, group, rankInCluster),
      grid(owner),
      cluster(group),
      memory(owner.device().machine.memory),
      sharedExtents(owner.constants().sharedExtents()) {
  shared_.grow(launch.kernel().shared().dynamicBegin() + launch.config().dynamicSharedBytes + kRowSlack);
  warps_.reserve(launch.warpsPerBlock());
  for (unsigned n = 0; n < launch.warpsPerBlock(); ++n) warpViews_.push_back(&warps_.emplace_back(*this, n));
  for (const auto& watcher : launch.observers()) {
    if (observers_.emplace_back(watcher->observeBlocks()))
      observed_ |= laneBit(static_cast<unsigned>(observers_.size() - 1));
    if (watcher.get() == launch.screen()) screen = static_cast<BlockScreen*>(observers_.back().get());
  }
  if (launch.program().loggers != 0) log_.reserve();
  tallies.resize(launch.program().tallies);
  if (grid.engine() != nullptr) engine_ = grid.engine()->attach(*this);
  orderWarps();
}

void Block::orderWarps() {
  const std::span order = warpOrder();
  std::iota(order.begin(), order.end(), uint8_t{0});
  std::ranges::rotate(order, order.begin() + grid.policy().firstWarpOf(index_));
}

void Block::pace(Pacer* pacer) {
  isPaced_ = pacer != nullptr;
  isOffering_ = false;
  for (Warp& warp : warps_) warp.pacer = pacer;
  orderWarps();
}

void Block::start(uint32_t x, uint32_t y, uint32_t z) {
  index_ = {x, y, z};
  ended_ = false;
  liveWarps_ = lowLanes(warps_.size());
  if (launch.supervisor() != nullptr) consultSupervisor();
  if (!offersWarps() || !engine_->takesStart()) {
    for (Warp& warp : warps_) warp.start(initialLanes(warp.index));
  }
  if (launch.program().tracksDefinedness) UndefinedValues::start(*this);
  for (const unsigned id : LanesOf{std::exchange(barriersInUse_, 0)}) barriers_[id] = {};
  warpgroups.clear();
  if (tensorMemory) tensorMemory->start();
  if (launch.device().machine.seed != 0) orderWarps();
  tell(static_cast<Watchers>(observed_), [&](BlockObserver& observer) { observer.onStart(*this); });
}

void Block::end() {
  if (std::exchange(ended_, true)) return;
  if (launch.program().tracksDefinedness) UndefinedValues::end(*this);
  if (observed_ == 0) return;
  drainLog(true);
  tell(static_cast<Watchers>(observed_), [&](BlockObserver& observer) { observer.onEnd(*this); });
}

Outcome Block::run() {
  uint32_t resting = 0;  // Those that yielded during this turn.
  for (bool ran = true; ran && liveWarps_ != 0;) {
    ran = false;
    if (isOffering_) {
      isInOtherEngine_ = true;
      engine_->run(liveWarps_ & ~resting);
      isInOtherEngine_ = false;
    }
    if (launch.mustStop() || (liveWarps_ != 0 && grid.isOverdue())) return Outcome::Waiting;
    if (liveWarps_ == 0) break;
    for (const unsigned n : warpOrder()) {
      Warp& warp = warps_[n];
      if (!hasLane(liveWarps_ & ~resting, n) || warp.status() == Warp::Status::Parked) continue;
      if (launch.supervisor() != nullptr) consultSupervisor();
      warp.run();
      if (warp.status() == Warp::Status::Yielded) resting |= laneBit(warp.index);
      if (launch.mustStop()) return Outcome::Waiting;
      ran = true;
      if (warp.status() == Warp::Status::Ready) break;  // It paused, for the other engine.
    }
  }
  if (liveWarps_ != 0) return resting != 0 ? Outcome::Waiting : Outcome::Stuck;
  if (tensorMemory && !ended_) reportHeldColumns();
  end();
  return Outcome::Done;
}

void Block::reportHeldColumns() {
  for (const TensorMemory::Piece& piece : tensorMemory->pieces) {
    warps_[piece.warp].report({FaultKind::TensorLeak, piece.site, 1,
                               "The block exits while it holds these " + std::to_string(piece.columns) + " columns."});
  }
}

void Block::consultSupervisor() {
  const bool wanted = launch.supervisor()->wantsSteps(*this);
  if (std::exchange(isSupervised_, wanted) == wanted) return;
  for (Warp& warp : warps_) warp.supervise(wanted);
  isOffering_ = false;
  if (wanted) drainLog(false);
}

void Block::arrive(Warp& warp, const BarrierRequest& request) {
  Barrier& barrier = barriers_[request.id];
  barriersInUse_ |= laneBit(request.id);
  barrier.arrived |= laneBit(warp.index);
  if (request.waits) barrier.waiting |= laneBit(warp.index);
  ++barrier.arrivals;
  barrier.threads = request.threads;
  if (request.votes != 0) barrier.votes += countLanes(request.votes);
  barrier.voters += warp.alive() == kAllLanes ? kWarpSize : countLanes(warp.alive());
  if (request.threads != 0 || (liveWarps_ & ~barrier.arrived) == 0) openIfComplete(request.id);
}

void Block::retire(Warp& warp) {
  if (isPaced_ && liveWarps_ == laneBit(warp.index)) warp.pacer->completeAll();
  liveWarps_ &= ~laneBit(warp.index);
  if (warpgroups.hasWaiters()) warpgroups.wake(warp);
  for (const unsigned id : LanesOf{barriersInUse_}) {
    if (barriers_[id].arrivals != 0) openIfComplete(id);
  }
}

[[gnu::noinline]] void Block::openIfComplete(unsigned id) {
  const Barrier& barrier = barriers_[id];
  const bool counted = barrier.threads != 0 && barrier.threads < warps_.size() * kWarpSize;
  // What a warp does after `bar.arrive` is not ordered by it, even if the warp has exited since.
  const bool wholeBlock = !counted && ((liveWarps_ | barrier.arrived) & ~barrier.waiting) == 0;
  if (counted ? barrier.arrivals * kWarpSize < barrier.threads : (liveWarps_ & ~barrier.arrived) != 0) return;
  if (barrier.threads > warps_.size() * kWarpSize && barrier.arrivals * kWarpSize < barrier.threads) return;
  if (observed_ != 0) announceOpening({.barrier = id, .warps = barrier.waiting, .wholeBlock = wholeBlock});
  if (engine_ && !isOffering_ && ++barriersOpened_ % 64 == 0) offersWarps();
  for (const unsigned n : LanesOf{barrier.waiting}) {
    warps_[n].barrierVotes = barrier.votes;
    warps_[n].barrierVoters = barrier.voters;
    warps_[n].release(id);
  }
  barriers_[id] = {};
}

void Block::announceOpening(const Synchronisation& opening) {
  drainLog(opening.wholeBlock);
  announce(opening, static_cast<Watchers>(observed_));
}

bool Block::retireUnstarted(uint32_t chosen) {
  if (barriersInUse_ != 0 || warpgroups.hasWaiters() || launch.config().hasExplicitCluster) return false;
  liveWarps_ &= ~chosen;
  return true;
}

void Block::announce(const Synchronisation& event, Watchers watchers) {
  if (event.kind != Synchronisation::Kind::BarrierOpen) drainLog(false);
  tell(watchers, [&](BlockObserver& observer) { observer.onSynchronise(*this, event); });
}

void Block::drainLog(bool closesInterval) {
  if (log_.records().empty() && !closesInterval) return;
  tell(static_cast<Watchers>(launch.program().loggers == 0 ? 0 : observed_),
       [&](BlockObserver& observer) { observer.onAccesses(*this, log_.records(), closesInterval); });
  log_.clear();
}

const CallPath* Block::pathThrough(const Site& call, const CallPath* caller) {
  if (launch.observers().empty()) return nullptr;
  if (caller != nullptr && caller->depth == kMaxPathDepth) caller = caller->caller;
  return &paths_.try_emplace({&call, caller}, CallPath{&call, caller, caller == nullptr ? 1 : caller->depth + 1})
              .first->second;
}

}  // namespace cudaemu::emulator
