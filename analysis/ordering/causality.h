#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "analysis/ordering/kernel_facts.h"
#include "analysis/ordering/launch_causality.h"
#include "emulator/tool/tool.h"

// Causality order (PTX ISA 8.9.5), as a launch's synchronisation builds it.

namespace cudaemu::analysis {

/// A barrier at which arriving and waiting are separate.
struct SplitBarrier {
  Past arrived;
  Past completed;
};

/// Only the threads of an mbarrier's own block can wait for it.
struct MbarrierCausality {
  SplitBarrier inBlock;    ///< What any wait acquires.
  SplitBarrier inCluster;  ///< What other blocks have released, for a wait whose scope includes them.
};

/// A thread's wait for groups of asynchronous work, as it bears on one access that the thread had started.
struct GroupWait {
  bool coversAccess() const { return groupsSince > left; }

  const emulator::Site* site = nullptr;
  unsigned left = 0;         ///< The newest groups, which it does not wait for.
  unsigned groupsSince = 0;  ///< Those committed from the access's own on.
};

/// What the blocks of a cluster share.
struct ClusterCausality {
  void clear();

  ReleaseChains chains;
  SplitBarrier barrier;
  std::map<uint32_t, MbarrierCausality> mbarriers;
};

/// What each thread of one block knows to have happened. Barriers of a whole block or warp only raise a floor; clocks
/// appear when something finer does.
class Causality {
 public:
  Causality(const KernelFacts& facts, const emulator::Launch& launch, LaunchCausality& common);

  void start(const emulator::BlockView& block, ClusterCausality& cluster);
  void end();
  void synchronise(const emulator::Synchronisation& event);
  /// Stamps an access, and takes the order that it gives if it is strong or asynchronous.
  Stamp access(const emulator::Access& access);
  /// A strong access to global memory has been made. See `Signals::accessMutex`.
  void endAccess() {
    if (heldSignals_) heldSignals_.unlock();
  }
  /// Stamps an access that is neither strong nor asynchronous.
  Stamp now(unsigned warp) const { return {block_, now_, actorOf(warp)}; }

  /// The lanes whose access at `earlier` precedes what all of `lanes` do now. Program order is left out.
  Mask orderedBefore(const Stamp& earlier, unsigned warp, Mask lanes) const {
    if (isBelowFloor(earlier, warp)) return emulator::kAllLanes;
    return warps_[warp].groups.empty() ? 0 : knownTo(earlier, warp, lanes);
  }
  /// Likewise for those that are known to have been issued, whether or not they are ordered.
  Mask issuedBefore(const Stamp& earlier, unsigned warp, Mask lanes) const;
  /// Likewise for those with a proxy fence of this sort in between.
  Mask fencedBefore(Past::Layer sort, const Stamp& earlier, unsigned warp, Mask lanes) const;
  /// The lanes whose write at `earlier` this block has acquired for the tensor map that has a byte at `address`.
  Mask acquiredForTensorMap(const Stamp& earlier, uint64_t address) const;
  /// Those of `lanes` that know another block to have started.
  Mask lanesThatKnowOf(uint32_t block, unsigned warp, Mask lanes) const;
  /// To explain a race: the first wait that has covered a lane's asynchronous access, or else the latest that has not.
  std::optional<GroupWait> waitAfter(const Stamp& access, unsigned lane) const;
  /// All that precedes what `lanes` do next.
  Past past(unsigned warp, Mask lanes);
  /// Stamps work that comes after all that the warp has started so far.
  Stamp startWork(unsigned warp, Queue queue) { return {block_, ++now_, actorOf(warp, queue)}; }
  /// The warp has waited for its work from before `time`.
  void endWork(unsigned warp, Queue queue, Time time) {
    learn(warp, emulator::kAllLanes, Past(clockOf(0, {{actorOf(warp, queue), time, emulator::kAllLanes}})));
  }
  /// All that any of the block's threads knows.
  Past knownToAny() const;
  /// Calls `visit(lanes, clock)` with what each part of `lanes` knows of other launches.
  template <class Visit>
  void forEachOutside(unsigned warp, Mask lanes, Visit visit) const {
    if (warps_[warp].groups.empty()) return visit(lanes, Clock());
    for (const Group& group : warps_[warp].groups) {
      if ((group.lanes & lanes) != 0) visit(group.lanes & lanes, group.known[Past::kOutside]);
    }
  }
  /// The stamp as clocks know it.
  Stamp numbered(Stamp stamp) const {
    stamp.block += launch_.firstBlock;
    return stamp;
  }

  bool hasFencedSinceBarrier(unsigned warp) const { return warps_[warp].lastFence > floor_; }
  /// Just after the whole block has met: whether each `cp.async` so far precedes all that follows.
  bool hasEndedCopies() const;
  /// When the whole block last met.
  Time floor() const { return floor_; }
  /// The narrowest scope that holds two blocks of the launch.
  ScopeLevel scopeBetween(uint32_t a, uint32_t b) const {
    if (a == b) return kBlockScope;
    return clusterSize_ > 1 && a / clusterSize_ == b / clusterSize_ ? kClusterScope : kDeviceScope;
  }
  /// A `.shared::cluster` address that names its block, even if that is this one.
  uint32_t inCluster(uint64_t address) const;
  /// The block whose shared memory holds an address.
  uint32_t ownerOf(uint64_t address) const {
    return block_ - block_ % clusterSize_ + (inCluster(address) >> emulator::kClusterRankShift) - 1;
  }

 private:
  /// By queue: each lane has waited for its own work before this time. It knows nothing of its neighbours' by that.
  using Finished = std::array<Time, kSignals>;
  /// The start of a release pattern. Each thread adds its own accesses before `time` when it completes the pattern.
  struct Fence {
    Past known;
    Time time = 0;
    Finished finished{};

    bool operator==(const Fence&) const = default;
  };
  /// Lanes that know the same.
  struct Knowledge {
    Past known;
    Finished finished{};
    std::array<Fence, kScopes> fences;
    std::array<Past, kScopes> observed;                  ///< By strong reads, for a fence to acquire.
    std::array<std::vector<Time>, kMultiplies> commits;  ///< By queue: the groups that a wait could name.

    bool operator==(const Knowledge&) const = default;
  };
  struct Group : Knowledge {
    Mask lanes = emulator::kAllLanes;
  };
  /// A commit, or else a wait.
  struct GroupEvent {
    const emulator::Site* site;
    Time time;
    Mask lanes;
    std::optional<unsigned> left;
  };
  struct WarpState {
    std::vector<GroupEvent> groupEvents;  ///< The latest few.
    Time floor = 0;
    Time lastFence = 0;
    Time lastCopy = 0;
    Mask copiers = 0;
    std::vector<Time> multiplyCommits;  ///< All of them, since the other warps of its warpgroup may be far behind.
    std::vector<Group> groups;          ///< Empty while the floors say all.
  };

  /// A release operation or a relaxed read, with which the same lanes' later operations on its location form a pattern.
  struct PatternStart {
    Mask lanes;
    unsigned scope;
    Past past;
  };
  /// By warp and address.
  using PatternStarts = std::map<std::pair<unsigned, uint64_t>, std::vector<PatternStart>>;

  static Actor actorOf(unsigned warp, unsigned queue = kThreads) {
    return {static_cast<uint8_t>(warp), static_cast<uint8_t>(queue)};
  }
  static unsigned scopeOf(const emulator::Site& site) { return static_cast<unsigned>(site.scope()); }
  static bool releasesIn(const emulator::Site& site, unsigned scope) {
    return site.ordering() >= ptx::Ordering::Release && scope <= scopeOf(site);
  }
  static bool acquiresIn(const emulator::Site& site, unsigned scope) {
    return (site.ordering() == ptx::Ordering::Acquire || site.ordering() >= ptx::Ordering::AcqRel) &&
           scope <= scopeOf(site);
  }
  bool isBelowFloor(const Stamp& earlier, unsigned warp) const {
    return earlier.block == block_ && earlier.actor.queue == kThreads &&
           earlier.time < (earlier.actor.warp == warp ? std::max(floor_, warps_[warp].floor) : floor_);
  }
  Clock clockOf(Time floor, std::vector<Clock::Mark> marks) const {
    return {launch_.firstBlock + block_, floor, std::move(marks)};
  }
  void addFinished(Past& past, const Finished& finished, unsigned warp, Mask lanes) const;
  template <class Change>
  void update(unsigned warp, Mask lanes, Change change);
  template <class LanesOf>
  Mask knownToAll(unsigned warp, Mask lanes, LanesOf lanesOf) const;
  Mask knownTo(const Stamp& earlier, unsigned warp, Mask lanes) const;
  Past released(const emulator::Site& site, unsigned warp, Mask lanes, unsigned scope);
  Past arrival(const emulator::Site& site, unsigned warp, Mask lanes, unsigned scope);
  void learn(unsigned warp, Mask lanes, const Past& past);
  void observe(const emulator::Site& site, unsigned warp, Mask lanes, unsigned scope, const Past& past);

  // causality.cpp: barriers and fences.
  void shareKnowledge(uint32_t warps, Past past);
  void meet(unsigned warp, Mask lanes, Mask exited);
  void openBarrier(const emulator::Synchronisation& event);
  void openClusterBarrier();
  void fence(const emulator::Site& site, unsigned warp, Mask lanes);
  void fenceProxy(const emulator::Site& site, unsigned warp, Mask lanes);
  void controlDependents(const emulator::Site& site, unsigned warp, Mask lanes);

  // causality_async.cpp: asynchronous work and mbarriers.
  static Queue queueOf(const emulator::Site& site);
  Actor startAsynchronous(const emulator::Access& access);
  void noteGroupEvent(const emulator::Synchronisation& event);
  void commit(Queue queue, unsigned warp, Mask lanes);
  void waitForGroups(const emulator::Site& site, unsigned warp, Mask lanes, unsigned left);
  void waitForMultiplies(unsigned warp, Mask lanes, unsigned left);
  void useMbarrier(const emulator::Synchronisation& event);

  // causality_patterns.cpp: release and acquire patterns.
  static void open(std::vector<PatternStart>& openings, const PatternStart& opening);
  ReleaseChain::Audience audienceOf(unsigned scope) const;
  bool observes(const emulator::Site& site, const ReleaseChain& chain) const;
  std::optional<Clock> startsOfOthers(const ReleaseChain& chain) const;
  void readChain(const ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lanes);
  void writeChain(ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lane);
  void meetHost(const emulator::Access& access, uint64_t address, Mask lanes);
  Mask lanesThatMayRelease(const emulator::Access& access, uint64_t address) const;
  void accessChains(const emulator::Access& access);

  const KernelFacts& facts_;
  LaunchCausality& launch_;
  const emulator::BlockView* resident_ = nullptr;
  ClusterCausality* cluster_ = nullptr;
  const uint32_t clusterSize_;
  const uint64_t blocks_;
  const unsigned narrowestScope_;
  uint32_t block_ = 0;
  Time now_ = 0;
  Time floor_ = 0;
  bool hasClocks_ = false;
  std::vector<WarpState> warps_;
  std::map<unsigned, Past> arrivals_;  ///< By barrier: what `bar.arrive` brought.
  std::vector<uint32_t> mbarrierQueues_;
  std::map<uint64_t, Clock> tensorMaps_;  ///< By address: the writes that have been acquired.
  PatternStarts releases_;
  PatternStarts relaxedReads_;
  std::optional<Past> beforeTrigger_;
  bool hasReadOthers_ = false;  ///< It has met a release of another launch.
  std::unique_lock<std::mutex> heldSignals_;
};

/// The groups always part the warp's lanes. A group splits where `lanes` cut it, and equal ones merge again.
template <class Change>
void Causality::update(unsigned warp, Mask lanes, Change change) {
  std::vector<Group>& groups = warps_[warp].groups;
  hasClocks_ = true;
  if (groups.empty()) groups.emplace_back();
  if (groups.size() == 1 && lanes == emulator::kAllLanes) return change(groups[0]);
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

}  // namespace cudaemu::analysis
