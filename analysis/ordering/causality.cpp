// The invariant: an access stamped with time t precedes what a lane does now exactly if t is below the block's floor,
// or below its warp's floor and the warp is the same, or the lane's past holds it. Time advances before each release,
// so a mark covers all that came before it and nothing after. The floors are only a short way to write "every lane
// knows this": whatever leaves a warp or a block takes them along.

#include "analysis/ordering/causality.h"

#include <limits>
#include <utility>

#include "emulator/tool/host.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

using emulator::kAllLanes;
using emulator::Site;
using emulator::Synchronisation;

void ClusterCausality::clear() {
  if (!chains.byAddress.empty()) chains.byAddress.clear();
  barrier = {};
  mbarriers.clear();
}

Causality::Causality(const KernelFacts& facts, const emulator::Launch& launch, LaunchCausality& common)
    : facts_(facts),
      launch_(common),
      clusterSize_(static_cast<uint32_t>(launch.config().cluster.volume())),
      blocks_(launch.config().grid.volume()),
      narrowestScope_(facts.hasNarrowScopes ? kBlockScope : kDeviceScope),
      warps_(launch.warpsPerBlock()) {}

void Causality::start(const emulator::BlockView& block, ClusterCausality& cluster) {
  resident_ = &block;
  cluster_ = &cluster;
  block_ = static_cast<uint32_t>(block.cluster.number() * clusterSize_ + block.rank);
  now_ = floor_ = 0;
  hasClocks_ = hasReadOthers_ = false;
  for (WarpState& warp : warps_) {
    warp.floor = warp.lastFence = 0;
    warp.copiers = 0;
    warp.multiplyCommits.clear();
    warp.groups.clear();
    warp.groupEvents.clear();
  }
  arrivals_.clear();
  mbarrierQueues_.clear();
  tensorMaps_.clear();
  releases_.clear();
  relaxedReads_.clear();
  beforeTrigger_.reset();
}

/// A thread that exits arrives at the cluster's barrier. A block that exits has triggered its launch's dependents.
void Causality::end() {
  if (facts_.usesClusters) cluster_->barrier.arrived.join(clockOf(++now_, {}));
  if (!launch_.isOpen() || !(hasReadOthers_ || facts_.launchesDependents || !launch_.prerequisites.empty())) return;
  const Clock outside = knownToAny()[Past::kOutside];
  const bool hasTriggered = beforeTrigger_.has_value();
  if (!hasTriggered) {
    beforeTrigger_.emplace().join(Past::kOutside, outside);
    if (facts_.launchesDependents) beforeTrigger_->join(Past::kExceptStores, clockOf(++now_, {}));
  }
  const std::scoped_lock lock(launch_.mutex);
  if (hasReadOthers_) launch_.acquired.join(outside);
  launch_.beforeTriggers.join(*beforeTrigger_);
  launch_.hasTriggered |= hasTriggered;
}

uint32_t Causality::inCluster(uint64_t address) const {
  const auto offset = static_cast<uint32_t>(address);
  return offset >> emulator::kClusterRankShift != 0
             ? offset
             : offset | (block_ % clusterSize_ + 1) << emulator::kClusterRankShift;
}

template <class LanesOf>
Mask Causality::knownToAll(unsigned warp, Mask lanes, LanesOf lanesOf) const {
  Mask known = warps_[warp].groups.empty() ? 0 : kAllLanes;
  for (const Group& group : warps_[warp].groups) {
    if ((group.lanes & lanes) != 0) known &= lanesOf(group.known);
  }
  return known;
}

Mask Causality::knownTo(const Stamp& earlier, unsigned warp, Mask lanes) const {
  const Mask known =
      knownToAll(warp, lanes, [stamp = numbered(earlier)](const Past& past) { return past.lanesOf(stamp); });
  if (earlier.actor.queue == kThreads || earlier.actor.warp != warp || earlier.block != block_ ||
      !std::has_single_bit(lanes))
    return known;
  const Finished& finished = std::ranges::find_if(warps_[warp].groups, [&](const Group& group) {
                               return (group.lanes & lanes) != 0;
                             })->finished;
  const bool isFinished = (earlier.actor.queue < finished.size() && earlier.time < finished[earlier.actor.queue]) ||
                          (earlier.isBulkRead() && earlier.time < finished[kBulkReads]);
  return isFinished ? known | lanes : known;
}

void Causality::addFinished(Past& past, const Finished& finished, unsigned warp, Mask lanes) const {
  std::vector<Clock::Mark> marks;
  for (unsigned queue = 0; queue < finished.size(); ++queue) {
    if (finished[queue] != 0) marks.push_back({actorOf(warp, queue), finished[queue], lanes});
  }
  if (!marks.empty()) past.join(clockOf(0, std::move(marks)));
}

Mask Causality::issuedBefore(const Stamp& earlier, unsigned warp, Mask lanes) const {
  if (isBelowFloor(earlier, warp)) return kAllLanes;
  return knownToAll(warp, lanes, [stamp = numbered(earlier)](const Past& past) { return past.lanesIssued(stamp); });
}

Mask Causality::fencedBefore(Past::Layer sort, const Stamp& earlier, unsigned warp, Mask lanes) const {
  return knownToAll(warp, lanes, [sort, stamp = numbered(earlier)](const Past& past) {
    return past[sort].lanesAt(stamp.block, stamp.actor, stamp.time);
  });
}

Mask Causality::acquiredForTensorMap(const Stamp& earlier, uint64_t address) const {
  constexpr uint64_t kMapBytes = 128;
  auto map = tensorMaps_.upper_bound(address);
  if (map == tensorMaps_.begin() || address - (--map)->first >= kMapBytes) return 0;
  return map->second.lanesAt(numbered(earlier).block, earlier.actor, earlier.time);
}

Mask Causality::lanesThatKnowOf(uint32_t block, unsigned warp, Mask lanes) const {
  Mask knowing = 0;
  for (const Group& group : warps_[warp].groups)
    knowing |= group.known.knowsOf(launch_.firstBlock + block) ? group.lanes : 0;
  return knowing & lanes;
}

Past Causality::knownToAny() const {
  Past past;
  for (const WarpState& warp : warps_) {
    for (const Group& group : warp.groups) past.join(group.known);
  }
  return past;
}

Past Causality::past(unsigned warp, Mask lanes) {
  Past past(clockOf(floor_, {{actorOf(warp), warps_[warp].floor, kAllLanes}, {actorOf(warp), ++now_, lanes}}));
  for (const Group& group : warps_[warp].groups) {
    if ((group.lanes & lanes) == 0) continue;
    past.join(group.known);
    addFinished(past, group.finished, warp, group.lanes & lanes);
  }
  return past;
}

/// What a strong write by `lanes` releases to the threads in `scope` (PTX ISA 8.8).
Past Causality::released(const Site& site, unsigned warp, Mask lanes, unsigned scope) {
  if (releasesIn(site, scope)) return past(warp, lanes);
  Past past;
  for (const Group& group : warps_[warp].groups) {
    const Fence& fence = group.fences[scope];
    if ((group.lanes & lanes) == 0) continue;
    if (fence.time != 0) past.join(clockOf(0, {{actorOf(warp), fence.time, group.lanes & lanes}}));
    past.join(fence.known);
    addFinished(past, fence.finished, warp, group.lanes & lanes);
  }
  return past;
}

/// Even a relaxed arrival at a barrier shows how far its thread has come.
Past Causality::arrival(const Site& site, unsigned warp, Mask lanes, unsigned scope) {
  Past brought = released(site, warp, lanes, scope);
  if (!releasesIn(site, scope)) brought.join(past(warp, lanes).weakenedTo(Past::kIssued));
  return brought;
}

void Causality::learn(unsigned warp, Mask lanes, const Past& past) {
  if (!past.isEmpty()) update(warp, lanes, [&](Knowledge& group) { group.known.join(past); });
}

/// A strong read has observed a write that released `past` in `scope`.
void Causality::observe(const Site& site, unsigned warp, Mask lanes, unsigned scope, const Past& past) {
  if (acquiresIn(site, scope)) return learn(warp, lanes, past);
  if (!past.isEmpty()) update(warp, lanes, [&](Knowledge& group) { group.observed[scope].join(past); });
}

/// Lanes that meet all know the same afterwards. What they have only observed or committed stays their own.
void Causality::shareKnowledge(uint32_t warps, Past past) {
  for (const unsigned warp : emulator::LanesOf{warps}) {
    for (Group& group : warps_[warp].groups) {
      past.join(group.known);
      addFinished(past, std::exchange(group.finished, {}), warp, group.lanes);
    }
  }
  if (past.isEmpty()) return;
  for (const unsigned warp : emulator::LanesOf{warps})
    update(warp, kAllLanes, [&](Knowledge& group) { group.known = past; });
}

/// A lane that the mask names counts as present if it has exited.
void Causality::meet(unsigned warp, Mask lanes, Mask exited) {
  if ((lanes | exited) != kAllLanes) return learn(warp, lanes, past(warp, lanes | exited));
  warps_[warp].floor = ++now_;
  const std::vector<Group>& groups = warps_[warp].groups;
  if (groups.size() > 1 || (groups.size() == 1 && groups[0].finished != Finished{}))
    shareKnowledge(emulator::laneBit(warp), {});
}

void Causality::openBarrier(const Synchronisation& event) {
  Past met;
  if (!arrivals_.empty()) met = std::exchange(arrivals_[event.barrier], {});
  if (event.wholeBlock) {
    floor_ = ++now_;  // It covers the block's own threads. Only clocks can hold other blocks, or asynchronous work.
    if (hasClocks_ || !met.isEmpty()) shareKnowledge(emulator::lowLanes(warps_.size()), met);
    return;
  }
  for (const unsigned warp : emulator::LanesOf{event.warps}) met.join(past(warp, kAllLanes));
  shareKnowledge(event.warps, met);
}

/// Threads that have exited count as present, even if their block goes on.
void Causality::openClusterBarrier() {
  for (const emulator::BlockView& block : resident_->cluster.blocks()) {
    for (const emulator::WarpView& warp : block.warps()) {
      if (block.liveWarps() == 0 || warp.alive() == kAllLanes) continue;
      const Clock::Mark exited{actorOf(warp.index), std::numeric_limits<Time>::max(), ~warp.alive()};
      cluster_->barrier.arrived.join(Clock(launch_.firstBlock + block_ - resident_->rank + block.rank, 0, {exited}));
    }
  }
  cluster_->barrier.completed = cluster_->barrier.arrived;
}

void Causality::fence(const Site& site, unsigned warp, Mask lanes) {
  const ptx::Semantics& semantics = site.semantics();
  if (semantics.fencesOnlyMbarrierInit) return;
  if (semantics.proxy != ptx::Proxy::Generic) return fenceProxy(site, warp, lanes);
  const Time time = warps_[warp].lastFence = ++now_;
  if (semantics.fenced != ptx::Space::Generic) {
    const Past before = past(warp, lanes).weakenedTo(Past::kSharedOnly);
    return update(warp, lanes, [&](Knowledge& group) {
      for (unsigned scope = 0; releasesIn(site, scope); ++scope) group.fences[scope].known.join(before);
      for (unsigned scope = 0; acquiresIn(site, scope); ++scope)
        group.known.join(group.observed[scope].weakenedTo(Past::kSharedOnly));
    });
  }
  const Clock floors = clockOf(floor_, {{actorOf(warp), warps_[warp].floor, kAllLanes}});
  update(warp, lanes, [&](Knowledge& group) {
    for (unsigned scope = 0; acquiresIn(site, scope); ++scope)
      group.known.join(std::exchange(group.observed[scope], {}));
    if (!releasesIn(site, kBlockScope)) return;
    group.known.join(floors);
    std::fill_n(group.fences.begin(), scopeOf(site) + 1, Fence{group.known, time, group.finished});
  });
}

/// The fence may lie anywhere on the path from one access to the other (PTX ISA 8.9.5), so it becomes part of the past.
void Causality::fenceProxy(const Site& site, unsigned warp, Mask lanes) {
  using ptx::Space;
  const ptx::Proxy proxy = site.semantics().proxy;
  const Space space = site.semantics().fenced;
  const Past known = past(warp, lanes);
  Clock before = known.all();
  for (const Past::Layer layer : {Past::kExceptStores, Past::kSharedOnly}) before.join(known[layer]);
  Past fenced;
  if (proxy != ptx::Proxy::Async) {
    fenced.join(proxy == ptx::Proxy::Alias ? Past::kAliases : Past::kTensorMaps, before);
    return learn(warp, lanes, fenced);
  }
  if (space == Space::Generic || space == Space::Global) fenced.join(Past::kAsyncGlobal, before);
  if (space != Space::Global) fenced.join(Past::kAsyncOwnShared, before);
  // `.shared::cta` covers what other blocks did to this one's memory, but not what this one did to theirs.
  if (space != Space::Global && clusterSize_ > 1)
    fenced.join(Past::kAsyncOtherShared, space == Space::Shared ? before.without(launch_.firstBlock + block_) : before);
  learn(warp, lanes, fenced);
}

/// A trigger releases only what a fence before it does (PTX ISA 9.7.13.13). But the loads before it are over.
void Causality::controlDependents(const Site& site, unsigned warp, Mask lanes) {
  if (!launch_.isOpen()) return;
  Past known;
  if (!site.semantics().launchesDependents) {
    if (!launch_.prerequisites.empty()) known.join(Past::kOutside, launch_.predecessors);
    return learn(warp, lanes, known);
  }
  known = past(warp, lanes).weakenedTo(Past::kExceptStores);
  known.join(released(site, warp, lanes, kDeviceScope));
  if (beforeTrigger_) known.join(*beforeTrigger_);
  beforeTrigger_ = std::move(known);
}

void Causality::synchronise(const Synchronisation& event) {
  using enum Synchronisation::Kind;
  const unsigned warp = event.warp;
  if (event.kind == AsyncCommit || event.kind == AsyncWait) noteGroupEvent(event);
  switch (event.kind) {
    case Warp: return meet(warp, event.lanes, event.exited);
    case Fence: return fence(*event.site, warp, event.lanes);
    case BarrierArrive:
      if (event.site->instruction->opcode() == ptx::Opcode::BarArrive)
        arrivals_[event.barrier].join(past(warp, event.lanes));
      return;
    case BarrierOpen: return openBarrier(event);
    case ClusterArrive: return cluster_->barrier.arrived.join(arrival(*event.site, warp, event.lanes, kClusterScope));
    case ClusterOpen: return openClusterBarrier();
    case ClusterWait: return learn(warp, event.lanes, cluster_->barrier.completed);
    case AsyncCommit: return commit(queueOf(*event.site), warp, event.lanes);
    case AsyncWait: return waitForGroups(*event.site, warp, event.lanes, event.barrier);
    case TensorMapAcquire: return tensorMaps_[event.address].join(past(warp, event.lanes)[Past::kTensorMaps]);
    case TensorMapRead:
    case TensorMemory: return;
    case GridDependency: return controlDependents(*event.site, warp, event.lanes);
    default: return useMbarrier(event);
  }
}

Stamp Causality::access(const emulator::Access& access) {
  Stamp stamp = now(access.warp);
  if (access.completion != emulator::Completion::None) {
    stamp.actor = startAsynchronous(access);
  } else if (access.site->isStrong() && (facts_.releases || launch_.isOpen())) {
    accessChains(access);
  }
  return stamp;
}

}  // namespace cudaemu::analysis
