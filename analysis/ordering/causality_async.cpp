// The order that asynchronous work and mbarriers give.

#include <ranges>

#include "analysis/ordering/causality.h"
#include "emulator/tool/host.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

Queue Causality::queueOf(const emulator::Site& site) {
  if (site.semantics().group == ptx::AsyncGroup::Multiplies) return kMultiplies;
  if (site.semantics().group == ptx::AsyncGroup::TensorCore) return kTensorCore;
  return site.semantics().group == ptx::AsyncGroup::BulkCopies ? kBulkCopies : kCopies;
}

bool Causality::hasEndedCopies() const {
  return std::ranges::all_of(std::views::iota(0U, static_cast<unsigned>(warps_.size())), [&](unsigned warp) {
    const Stamp latest{block_, warps_[warp].lastCopy, actorOf(warp, kCopies)};
    return (warps_[warp].copiers & ~orderedBefore(latest, 0, emulator::kAllLanes)) == 0;
  });
}

Actor Causality::startAsynchronous(const emulator::Access& access) {
  warps_[access.warp].lastCopy = now_;
  warps_[access.warp].copiers |= access.lanes;
  if (access.completion != emulator::Completion::Mbarrier) return actorOf(access.warp, queueOf(*access.site));
  // Copies that complete on one mbarrier end phase by phase, so they make one queue.
  const uint32_t address = inCluster(access.mbarrier);
  const auto index = static_cast<size_t>(std::ranges::find(mbarrierQueues_, address) - mbarrierQueues_.begin());
  if (index == mbarrierQueues_.size()) mbarrierQueues_.push_back(address);
  const Actor actor = actorOf(access.warp, kFirstMbarrier + index % (256 - kFirstMbarrier));
  cluster_->mbarriers[address].inBlock.arrived.join(clockOf(0, {{actor, ++now_, access.lanes}}));
  return actor;
}

void Causality::noteGroupEvent(const emulator::Synchronisation& event) {
  constexpr ptrdiff_t kFewestKept = 32;
  std::vector<GroupEvent>& events = warps_[event.warp].groupEvents;
  if (events.size() == 2 * kFewestKept) events.erase(events.begin(), events.begin() + kFewestKept);
  const bool waits = event.kind == emulator::Synchronisation::Kind::AsyncWait;
  events.push_back({event.site, ++now_, event.lanes, waits ? std::optional(event.barrier) : std::nullopt});
}

std::optional<GroupWait> Causality::waitAfter(const Stamp& access, unsigned lane) const {
  if (access.block != block_) return std::nullopt;
  std::optional<GroupWait> wait;
  unsigned groups = 0;
  for (const auto& [site, time, lanes, left] : warps_[access.actor.warp].groupEvents) {
    if (time <= access.time || queueOf(*site) != access.actor.queue || !emulator::hasLane(lanes, lane)) continue;
    if (!left) ++groups;
    if (left && (wait = {site, *left, groups})->coversAccess()) break;
  }
  return wait;
}

void Causality::commit(Queue queue, unsigned warp, Mask lanes) {
  ++now_;
  if (queue == kMultiplies) return warps_[warp].multiplyCommits.push_back(now_);
  update(warp, lanes, [&](Knowledge& group) {
    std::vector<Time>& commits = group.commits[queue];
    if (commits.size() > facts_.mostGroupsLeft) commits.erase(commits.begin());
    commits.push_back(now_);
  });
}

/// A wgmma-group belongs to the warpgroup, so its end is that of each warp's part. The loads that came before a part
/// are over too, as they may have fed it. The manual promises nothing of earlier stores.
void Causality::waitForMultiplies(unsigned warp, Mask lanes, unsigned left) {
  const size_t committed = warps_[warp].multiplyCommits.size();
  if (committed <= left) return;
  std::vector<Clock::Mark> multiplies;
  std::vector<Clock::Mark> loads{{actorOf(warp), ++now_, emulator::kAllLanes}};
  for (const unsigned other : emulator::LanesOf{emulator::warpgroupOf(warp)}) {
    if (other >= warps_.size() || warps_[other].multiplyCommits.empty()) continue;
    const std::vector<Time>& commits = warps_[other].multiplyCommits;
    const Time time = commits[std::min(committed - left, commits.size()) - 1];  // One that has exited may have fewer.
    multiplies.push_back({actorOf(other, kMultiplies), time, emulator::kAllLanes});
    loads.push_back({actorOf(other), time, emulator::kAllLanes});
  }
  Past complete(clockOf(0, std::move(multiplies)));
  complete.join(Past::kExceptStores, clockOf(0, std::move(loads)));
  learn(warp, lanes, complete);
}

void Causality::waitForGroups(const emulator::Site& site, unsigned warp, Mask lanes, unsigned left) {
  const Queue queue = queueOf(site);
  if (queue == kMultiplies) return waitForMultiplies(warp, lanes, left);
  const bool endsWrites = !site.semantics().waitsOnlyForReads;
  update(warp, lanes, [&](Knowledge& group) {
    std::vector<Time>& commits = group.commits[queue];
    if (commits.size() <= left) return;
    const Time time = commits[commits.size() - left - 1];
    if (queue == kBulkCopies) group.finished[kBulkReads] = std::max(group.finished[kBulkReads], time);
    if (!endsWrites) return;
    group.finished[queue] = time;
    commits.erase(commits.begin(), commits.end() - left);
  });
}

/// Between blocks, both the arrival and the wait need cluster scope to order a thread's stores. What the thread has
/// waited for is over in any scope, which is how a pipeline hands a stage back to a multicast's issuer.
void Causality::useMbarrier(const emulator::Synchronisation& event) {
  using enum emulator::Synchronisation::Kind;
  auto& [inBlock, fromOthers] = cluster_->mbarriers[inCluster(event.barrier)];
  const unsigned warp = event.warp;
  const auto brought = [&](ScopeLevel scope) {
    return event.kind == MbarrierRelease ? past(warp, event.lanes) : arrival(*event.site, warp, event.lanes, scope);
  };
  switch (event.kind) {
    case MbarrierInit: inBlock = fromOthers = {}; return;
    case MbarrierArrive:
    case MbarrierRelease:
      if (ownerOf(event.barrier) == block_) return inBlock.arrived.join(brought(kBlockScope));
      inBlock.arrived.join(brought(kBlockScope).weakenedTo(Past::kExceptStores));
      return fromOthers.arrived.join(event.kind == MbarrierRelease
                                         ? past(warp, event.lanes)
                                         : released(*event.site, warp, event.lanes, kClusterScope));
    case MbarrierArriveAsync:
      // The tensor core's work came after all that its thread knew of, such as the copies that brought its operands.
      if (queueOf(*event.site) == kTensorCore) inBlock.arrived.join(past(warp, event.lanes));
      return inBlock.arrived.join(clockOf(0, {{actorOf(warp, queueOf(*event.site)), ++now_, event.lanes}}));
    case MbarrierOpen:
      inBlock.completed = inBlock.arrived;
      fromOthers.completed = fromOthers.arrived;
      return;
    default:
      if (!acquiresIn(*event.site, kBlockScope)) learn(warp, event.lanes, inBlock.completed.weakenedTo(Past::kIssued));
      observe(*event.site, warp, event.lanes, kBlockScope, inBlock.completed);
      return observe(*event.site, warp, event.lanes, kClusterScope, fromOthers.completed);
  }
}

}  // namespace cudaemu::analysis
