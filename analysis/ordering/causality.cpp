// The invariant: an access stamped with time t precedes what a lane does now exactly if t is below the block's floor,
// or below its warp's floor and the warp is the same, or the lane's clock holds it. Time advances before each release,
// so a mark covers all that came before it and nothing after. The floors are only a short way to write "every lane
// knows this": whatever leaves a warp or a block takes them along, through `past` or `floors`.

#include "analysis/ordering/causality.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "emulator/tool/host.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::AccessKind;
using emulator::kAllLanes;
using emulator::LanesOf;
using emulator::Site;
using emulator::Synchronisation;
using ptx::Opcode;
using ptx::Ordering;
using Event = Synchronisation::Kind;

bool isRelease(const Site& site) { return site.ordering() >= Ordering::Release; }
bool isAcquire(const Site& site) { return site.ordering() == Ordering::Acquire || site.ordering() >= Ordering::AcqRel; }
unsigned scopeOf(const Site& site) { return std::min(static_cast<unsigned>(site.scope()), kScopes - 1); }
bool releasesIn(const Site& site, unsigned scope) { return isRelease(site) && scope <= scopeOf(site); }
bool acquiresIn(const Site& site, unsigned scope) { return isAcquire(site) && scope <= scopeOf(site); }
Actor actorOf(unsigned warp, unsigned queue = 0) { return {static_cast<uint8_t>(warp), static_cast<uint8_t>(queue)}; }

}  // namespace

void ClusterCausality::clear() {
  if (!chains.byAddress.empty()) chains.byAddress.clear();
  barrier = {};
  mbarriers.clear();
}

Causality::Causality(const KernelFacts& facts, const emulator::Launch& launch, ReleaseChains& globalChains)
    : facts_(facts),
      globalChains_(globalChains),
      clusterSize_(static_cast<uint32_t>(launch.config().cluster.volume())),
      narrowestScope_(facts.hasNarrowScopes ? 0 : kScopes - 1),
      warps_(launch.warpsPerBlock()) {}

void Causality::start(const emulator::BlockView& block, ClusterCausality& cluster) {
  resident_ = &block;
  cluster_ = &cluster;
  block_ = static_cast<uint32_t>(block.cluster.number() * clusterSize_ + block.rank);
  now_ = floor_ = 0;
  hasClocks_ = false;
  for (WarpState& warp : warps_) {
    warp.floor = warp.lastFence = 0;
    warp.multiplyCommits.clear();
    warp.groups.clear();
  }
  arrivals_.clear();
  mbarrierQueues_.clear();
  proxyFenced_ = {};
  releases_.clear();
  relaxedReads_.clear();
}

void Causality::end() {
  // A thread that exits arrives at the cluster's barrier.
  if (facts_.usesClusters) cluster_->barrier.arrived.join(Clock(block_, ++now_, {}));
}

uint32_t Causality::inCluster(uint64_t address) const {
  const auto offset = static_cast<uint32_t>(address);
  return offset >> emulator::kClusterRankShift != 0
             ? offset
             : offset | (block_ % clusterSize_ + 1) << emulator::kClusterRankShift;
}

/// The groups always part the warp's lanes. A group splits where `lanes` cut it, and equal ones merge again.
template <class Change>
void Causality::update(unsigned warp, Mask lanes, Change change) {
  std::vector<Group>& groups = warps_[warp].groups;
  hasClocks_ = true;
  if (groups.empty()) groups.emplace_back();
  for (size_t n = groups.size(); n-- > 0;) {
    if ((groups[n].lanes & lanes) == 0) continue;
    Group changed = groups[n];
    changed.lanes &= lanes;
    change(changed);
    groups[n].lanes &= ~lanes;
    const auto same = std::ranges::find_if(groups, [&](const Knowledge& other) { return other == changed; });
    if (same == groups.end()) {
      groups.push_back(std::move(changed));
    } else {
      same->lanes |= changed.lanes;
      lanes &= ~changed.lanes;
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.lanes == 0; });
}

Mask Causality::knownTo(const Stamp& earlier, unsigned warp, Mask lanes) const {
  Mask known = kAllLanes;
  for (const Group& group : warps_[warp].groups) {
    if ((group.lanes & lanes) == 0) continue;
    Mask own = group.known.lanesAt(earlier.block, earlier.actor, earlier.time);
    if (own != kAllLanes && facts_.hasWarpgroups && earlier.isLoad && earlier.actor.queue == 0)
      own |= group.known.lanesAt(earlier.block, actorOf(earlier.actor.warp, kLoads), earlier.time);
    known &= own;
  }
  return known;
}

Clock Causality::floors(unsigned warp) const {
  return {block_, floor_, {{actorOf(warp), warps_[warp].floor, kAllLanes}}};
}

/// All that precedes what `lanes` do next.
Clock Causality::past(unsigned warp, Mask lanes) {
  Clock clock(block_, floor_, {{actorOf(warp), warps_[warp].floor, kAllLanes}, {actorOf(warp), ++now_, lanes}});
  for (const Group& group : warps_[warp].groups) {
    if ((group.lanes & lanes) != 0) clock.join(group.known);
  }
  return clock;
}

/// What a strong write by `lanes` releases to the threads in `scope` (PTX ISA 8.8).
Clock Causality::released(const Site& site, unsigned warp, Mask lanes, unsigned scope) {
  if (releasesIn(site, scope)) return past(warp, lanes);
  Clock clock;
  for (const Group& group : warps_[warp].groups) {
    const Fence& fence = group.fences[scope];
    if ((group.lanes & lanes) == 0 || fence.time == 0) continue;
    clock.join(Clock(block_, 0, {{actorOf(warp), fence.time, group.lanes & lanes}}));
    clock.join(fence.known);
  }
  return clock;
}

void Causality::learn(unsigned warp, Mask lanes, const Clock& clock) {
  if (!clock.isEmpty()) update(warp, lanes, [&](Knowledge& group) { group.known.join(clock); });
}

/// A strong read has observed a write that released `clock` in `scope`.
void Causality::observe(const Site& site, unsigned warp, Mask lanes, unsigned scope, const Clock& clock) {
  if (acquiresIn(site, scope)) return learn(warp, lanes, clock);
  if (!clock.isEmpty()) update(warp, lanes, [&](Knowledge& group) { group.observed[scope].join(clock); });
}

/// Lanes that meet all know the same afterwards. What they have only observed or committed stays their own.
void Causality::shareKnowledge(uint32_t warps, Clock clock) {
  for (const unsigned warp : LanesOf{warps}) {
    for (const Group& group : warps_[warp].groups) clock.join(group.known);
  }
  if (clock.isEmpty()) return;
  for (const unsigned warp : LanesOf{warps}) update(warp, kAllLanes, [&](Knowledge& group) { group.known = clock; });
}

/// A lane that the mask names counts as present if it has exited.
void Causality::meet(const emulator::WarpView& warp, Mask lanes) {
  const Mask present = lanes | (warp.membersOf(emulator::firstLane(lanes)) & ~warp.alive());
  if (present != kAllLanes) return learn(warp.index, lanes, past(warp.index, present));
  warps_[warp.index].floor = ++now_;
  if (warps_[warp.index].groups.size() > 1) shareKnowledge(emulator::laneBit(warp.index), {});
}

void Causality::openBarrier(const Synchronisation& event) {
  Clock clock;
  if (!arrivals_.empty()) clock = std::exchange(arrivals_[event.barrier], {});
  if (event.wholeBlock) {
    floor_ = ++now_;  // It covers the block's own threads. Only clocks can hold other blocks, or asynchronous work.
    if (hasClocks_ || !clock.isEmpty()) shareKnowledge(kAllLanes >> (emulator::kWarpSize - warps_.size()), clock);
    return;
  }
  for (const unsigned warp : LanesOf{event.warps}) clock.join(past(warp, kAllLanes));
  shareKnowledge(event.warps, clock);
}

/// Threads that have exited count as present, even if their block goes on.
void Causality::openClusterBarrier() {
  for (const emulator::BlockView& block : resident_->cluster.blocks()) {
    for (const emulator::WarpView& warp : block.warps()) {
      if (block.liveWarps() == 0 || warp.alive() == kAllLanes) continue;
      const Clock::Mark exited{actorOf(warp.index), std::numeric_limits<Time>::max(), ~warp.alive()};
      cluster_->barrier.arrived.join(Clock(block_ - resident_->rank + block.rank, 0, {exited}));
    }
  }
  cluster_->barrier.completed = cluster_->barrier.arrived;
}

void Causality::fence(const Site& site, unsigned warp, Mask lanes) {
  if (site.semantics().proxy == ptx::Proxy::Async) proxyFenced_.join(past(warp, lanes));
  if (site.semantics().proxy != ptx::Proxy::Generic) return;
  const Time time = warps_[warp].lastFence = ++now_;
  const Clock floor = floors(warp);
  update(warp, lanes, [&](Knowledge& group) {
    for (unsigned scope = 0; acquiresIn(site, scope); ++scope)
      group.known.join(std::exchange(group.observed[scope], {}));
    if (!isRelease(site)) return;
    group.known.join(floor);
    std::fill_n(group.fences.begin(), scopeOf(site) + 1, Fence{group.known, time});
  });
}

Causality::Queue Causality::queueOf(const Site& site) {
  if (site.semantics().group == ptx::AsyncGroup::Multiplies) return kMultiplies;
  return site.semantics().group == ptx::AsyncGroup::BulkCopies ? kBulkCopies : kCopies;
}

void Causality::commit(Queue queue, unsigned warp, Mask lanes) {
  ++now_;
  if (queue == kMultiplies) return warps_[warp].multiplyCommits.push_back(now_);
  update(warp, lanes, [&](Knowledge& group) { group.commits[queue].push_back(now_); });
}

/// A wgmma-group belongs to the warpgroup, so its end is that of each warp's part. The loads that came before a part
/// are over too, as they may have fed it. The manual promises nothing of earlier stores.
void Causality::waitForMultiplies(unsigned warp, Mask lanes, unsigned left) {
  const size_t committed = warps_[warp].multiplyCommits.size();
  if (committed <= left) return;
  std::vector<Clock::Mark> marks{{actorOf(warp, kLoads), ++now_, kAllLanes}};
  for (const unsigned other : LanesOf{emulator::warpgroupOf(warp)}) {
    if (other >= warps_.size() || warps_[other].multiplyCommits.empty()) continue;
    const std::vector<Time>& commits = warps_[other].multiplyCommits;
    const Time time = commits[std::min(committed - left, commits.size()) - 1];  // One that has exited may have fewer.
    for (const Queue queue : {kMultiplies, kLoads}) marks.push_back({actorOf(other, queue), time, kAllLanes});
  }
  learn(warp, lanes, Clock(block_, 0, std::move(marks)));
}

void Causality::waitForGroups(Queue queue, unsigned warp, Mask lanes, unsigned left) {
  if (queue == kMultiplies) return waitForMultiplies(warp, lanes, left);
  update(warp, lanes, [&](Group& group) {
    std::vector<Time>& commits = group.commits[queue];
    if (commits.size() <= left) return;
    group.known.join(Clock(block_, 0, {{actorOf(warp, queue), commits[commits.size() - left - 1], group.lanes}}));
    commits.erase(commits.begin(), commits.end() - left);
  });
}

void Causality::useMbarrier(const Synchronisation& event) {
  SplitBarrier& barrier = cluster_->mbarriers[inCluster(event.barrier)];
  const unsigned warp = event.warp == nullptr ? 0 : event.warp->index;
  switch (event.kind) {
    case Event::MbarrierInit: barrier = {}; return;
    case Event::MbarrierArrive: return barrier.arrived.join(released(*event.site, warp, event.lanes, 0));
    case Event::MbarrierRelease: return barrier.arrived.join(past(warp, event.lanes));
    case Event::MbarrierArriveAsync:
      return barrier.arrived.join(Clock(block_, 0, {{actorOf(warp, kCopies), ++now_, event.lanes}}));
    case Event::MbarrierOpen: barrier.completed = barrier.arrived; return;
    default: return observe(*event.site, warp, event.lanes, 0, barrier.completed);
  }
}

void Causality::synchronise(const Synchronisation& event) {
  const unsigned warp = event.warp == nullptr ? 0 : event.warp->index;
  switch (event.kind) {
    case Event::Warp: return meet(*event.warp, event.lanes);
    case Event::Fence: return fence(*event.site, warp, event.lanes);
    case Event::BarrierArrive:
      if (event.site->instruction->opcode() == Opcode::BarArrive)
        arrivals_[event.barrier].join(past(warp, event.lanes));
      return;
    case Event::BarrierOpen: return openBarrier(event);
    case Event::ClusterArrive: return cluster_->barrier.arrived.join(released(*event.site, warp, event.lanes, 1));
    case Event::ClusterOpen: return openClusterBarrier();
    case Event::ClusterWait: return learn(warp, event.lanes, cluster_->barrier.completed);
    case Event::AsyncCommit: return commit(queueOf(*event.site), warp, event.lanes);
    case Event::AsyncWait: return waitForGroups(queueOf(*event.site), warp, event.lanes, event.barrier);
    default: return useMbarrier(event);
  }
}

Actor Causality::startAsynchronous(const Access& access) {
  if (access.completion != emulator::Completion::Mbarrier) return actorOf(access.warp, queueOf(*access.site));
  // Copies that complete on one mbarrier end phase by phase, so they make one queue.
  const uint32_t address = inCluster(access.mbarrier);
  const auto index = static_cast<size_t>(std::ranges::find(mbarrierQueues_, address) - mbarrierQueues_.begin());
  if (index == mbarrierQueues_.size()) mbarrierQueues_.push_back(address);
  const Actor actor = actorOf(access.warp, kFirstMbarrier + index % (256 - kFirstMbarrier));
  cluster_->mbarriers[address].arrived.join(Clock(block_, 0, {{actor, ++now_, access.lanes}}));
  return actor;
}

void Causality::open(std::vector<PatternStart>& openings, const PatternStart& opening) {
  const auto same = std::ranges::find_if(openings, [&](const PatternStart& other) {
    return other.lanes == opening.lanes && other.scope == opening.scope;
  });
  same == openings.end() ? openings.push_back(opening) : same->clock.join(opening.clock);
}

/// Whether a strong read is morally strong with the chain's last write.
bool Causality::observes(const Site& site, const ReleaseChain& chain) const {
  return std::min(scopeOf(site), chain.lastScope) >= scopeWith(chain.lastBlock);
}

/// The read need only reach the last write. The operation that ends its acquire pattern must reach the releaser.
void Causality::readChain(const ReleaseChains& chains, uint64_t address, const Access& access, Mask lanes) {
  const Site& site = *access.site;
  if (const auto reads = relaxedReads_.find({access.warp, address}); reads != relaxedReads_.end() && isAcquire(site)) {
    for (const PatternStart& read : reads->second) {
      if (read.scope <= scopeOf(site)) learn(access.warp, read.lanes & lanes, read.clock);
    }
  }
  const auto chain = chains.byAddress.find(address);
  if (chain == chains.byAddress.end() || !observes(site, chain->second)) return;
  for (unsigned scope = narrowestScope_; scope < kScopes; ++scope) {
    const auto offer = chain->second.offers.find(audienceOf(scope));
    if (offer == chain->second.offers.end()) continue;
    observe(site, access.warp, lanes, scope, offer->second);
    if (facts_.hasAcquireOperations && !acquiresIn(site, scope))
      open(relaxedReads_[{access.warp, address}], {lanes, scope, offer->second});
  }
}

/// A pattern's scope is that of its first operation, whatever the scope of its write.
void Causality::writeChain(ReleaseChains& chains, uint64_t address, const Access& access, Mask lane) {
  const Site& site = *access.site;
  auto chain = chains.byAddress.find(address);
  // Only an atomic that observes the last write passes on what that offered.
  if (chain != chains.byAddress.end() && (access.kind == AccessKind::Store || !observes(site, chain->second)))
    chain->second.offers.clear();
  for (unsigned scope = narrowestScope_; scope < kScopes; ++scope) {
    Clock clock = released(site, access.warp, lane, scope);
    if (releasesIn(site, scope)) {
      open(releases_[{access.warp, address}], {lane, scope, clock});
    } else if (const auto earlier = releases_.find({access.warp, address}); earlier != releases_.end()) {
      for (const PatternStart& release : earlier->second) {
        if (release.lanes == lane && release.scope == scope) clock.join(release.clock);
      }
    }
    if (clock.isEmpty()) continue;
    if (chain == chains.byAddress.end()) chain = chains.byAddress.try_emplace(address).first;
    chain->second.offers[audienceOf(scope)].join(clock);
  }
  if (chain == chains.byAddress.end()) return;
  chain->second.lastBlock = block_;
  chain->second.lastScope = scopeOf(site);
}

/// Each scalar of a vector or a packed value is a location of its own (PTX ISA 8.2.4, 8.2.5).
void Causality::accessChains(const Access& access) {
  const bool isShared = access.place == emulator::Place::Shared;
  const ptx::Type type = access.site->mnemonic().types[0];
  const unsigned scalarSize = ptx::bytesOf(type) / (ptx::isPacked(type) ? 2 : 1);
  ReleaseChains& chains = isShared ? cluster_->chains : globalChains_;
  const std::scoped_lock lock(chains.mutex);
  // Writes take effect lane by lane.
  for (Mask rest = access.lanes; rest != 0;) {
    const unsigned lane = emulator::firstLane(rest);
    const Mask lanes = access.kind == AccessKind::Load
                           ? rest & emulator::lanesAt(access.offsets, access.offsets[lane], 0)
                           : emulator::laneBit(lane);
    const uint64_t first = isShared ? inCluster(access.address(lane)) : access.address(lane);
    for (uint64_t address = first; address < first + access.size; address += scalarSize) {
      if (access.kind == AccessKind::Load || access.kind == AccessKind::Atomic)
        readChain(chains, address, access, lanes);
      if (access.kind != AccessKind::Load) writeChain(chains, address, access, lanes);
    }
    rest &= ~lanes;
  }
}

Stamp Causality::access(const Access& access) {
  Stamp stamp{block_, now_, actorOf(access.warp)};
  if (access.completion != emulator::Completion::None) {
    stamp.actor = startAsynchronous(access);
  } else if (facts_.releases && access.site->isStrong()) {
    accessChains(access);
  }
  return stamp;
}

}  // namespace cudaemu::analysis
