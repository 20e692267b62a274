#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "analysis/ordering/clock.h"
#include "analysis/ordering/kernel_facts.h"
#include "emulator/tool/tool.h"

// Causality order (PTX ISA 8.9.5), as a launch's synchronisation builds it.

namespace cudaemu::analysis {

/// Who made an access, and when.
struct Stamp {
  uint32_t block = 0;  ///< Numbered so that those of a cluster are consecutive.
  Time time = 0;
  Actor actor;
  bool isLoad = false;
};

/// `.cta`, `.cluster`, and `.gpu` or wider.
inline constexpr unsigned kScopes = 3;

/// What the release patterns on one location offer to the reads that observe its last write (PTX ISA 8.9.2).
struct ReleaseChain {
  /// A scope, and the block or cluster that it means.
  using Audience = std::pair<unsigned, uint32_t>;

  std::map<Audience, Clock> offers;
  uint32_t lastBlock = 0;  ///< Of the last write.
  unsigned lastScope = 0;
};

struct ReleaseChains {
  std::mutex mutex;
  std::unordered_map<uint64_t, ReleaseChain> byAddress;
};

/// A barrier at which arriving and waiting are separate.
struct SplitBarrier {
  Clock arrived;
  Clock completed;
};

/// What the blocks of a cluster share.
struct ClusterCausality {
  void clear();

  ReleaseChains chains;
  SplitBarrier barrier;
  std::map<uint32_t, SplitBarrier> mbarriers;
};

/// What each thread of one block knows to have happened. Barriers of a whole block or warp only raise a floor; clocks
/// appear when something finer does.
class Causality {
 public:
  Causality(const KernelFacts& facts, const emulator::Launch& launch, ReleaseChains& globalChains);

  void start(const emulator::BlockView& block, ClusterCausality& cluster);
  void end();
  void synchronise(const emulator::Synchronisation& event);
  /// Stamps an access, and takes the order that it gives if it is strong or asynchronous.
  Stamp access(const emulator::Access& access);
  /// The same, for an access that is neither.
  Stamp now(unsigned warp) const { return {block_, now_, {static_cast<uint8_t>(warp), 0}}; }

  /// The lanes whose access at `earlier` precedes what all of `lanes` do now. Program order is left out.
  Mask orderedBefore(const Stamp& earlier, unsigned warp, Mask lanes) const {
    if (earlier.block == block_ && earlier.actor.queue == 0 &&
        earlier.time < (earlier.actor.warp == warp ? std::max(floor_, warps_[warp].floor) : floor_))
      return emulator::kAllLanes;
    return warps_[warp].groups.empty() ? 0 : knownTo(earlier, warp, lanes);
  }
  /// The lanes whose access at `earlier` a `fence.proxy.async` of this block has followed.
  Mask proxyFenced(const Stamp& earlier) const {
    return proxyFenced_.lanesAt(earlier.block, earlier.actor, earlier.time);
  }
  bool hasFencedSinceBarrier(unsigned warp) const { return warps_[warp].lastFence > floor_; }
  /// When the whole block last met.
  Time floor() const { return floor_; }
  /// The narrowest scope that holds both this block and another.
  unsigned scopeWith(uint32_t block) const { return scopeBetween(block, block_); }
  unsigned scopeBetween(uint32_t a, uint32_t b) const {
    if (a == b) return 0;
    return clusterSize_ > 1 && a / clusterSize_ == b / clusterSize_ ? 1 : 2;
  }
  /// A `.shared::cluster` address that names its block, even if that is this one.
  uint32_t inCluster(uint64_t address) const;

 private:
  /// The start of a release pattern. Each thread adds its own accesses when it completes the pattern.
  struct Fence {
    Clock known;
    Time time = 0;

    bool operator==(const Fence&) const = default;
  };
  /// `kLoads` has no accesses of its own. A mark for it stands for the threads' loads, and not their stores.
  enum Queue : uint8_t { kCopies = 1, kBulkCopies, kMultiplies, kLoads, kFirstMbarrier };
  /// Lanes that know the same.
  struct Knowledge {
    Clock known;
    std::array<Fence, kScopes> fences;
    std::array<Clock, kScopes> observed;                 ///< By strong reads, for a fence to acquire.
    std::array<std::vector<Time>, kMultiplies> commits;  ///< By queue: the groups not yet waited for.

    bool operator==(const Knowledge&) const = default;
  };
  struct Group : Knowledge {
    Mask lanes = emulator::kAllLanes;
  };
  struct WarpState {
    Time floor = 0;
    Time lastFence = 0;
    std::vector<Time> multiplyCommits;  ///< All of them, since the other warps of its warpgroup may be far behind.
    std::vector<Group> groups;          ///< Empty while the floors say all.
  };

  /// A release operation or a relaxed read, with which the same lanes' later operations on its location form a pattern.
  struct PatternStart {
    Mask lanes;
    unsigned scope;
    Clock clock;
  };
  /// By warp and address.
  using PatternStarts = std::map<std::pair<unsigned, uint64_t>, std::vector<PatternStart>>;

  static void open(std::vector<PatternStart>& openings, const PatternStart& opening);
  static Queue queueOf(const emulator::Site& site);
  template <class Change>
  void update(unsigned warp, Mask lanes, Change change);
  Mask knownTo(const Stamp& earlier, unsigned warp, Mask lanes) const;
  Clock floors(unsigned warp) const;
  Clock past(unsigned warp, Mask lanes);
  Clock released(const emulator::Site& site, unsigned warp, Mask lanes, unsigned scope);
  void learn(unsigned warp, Mask lanes, const Clock& clock);
  void observe(const emulator::Site& site, unsigned warp, Mask lanes, unsigned scope, const Clock& clock);
  void shareKnowledge(uint32_t warps, Clock clock);
  void meet(const emulator::WarpView& warp, Mask lanes);
  void openBarrier(const emulator::Synchronisation& event);
  void fence(const emulator::Site& site, unsigned warp, Mask lanes);
  void commit(Queue queue, unsigned warp, Mask lanes);
  void waitForGroups(Queue queue, unsigned warp, Mask lanes, unsigned left);
  void waitForMultiplies(unsigned warp, Mask lanes, unsigned left);
  void useMbarrier(const emulator::Synchronisation& event);
  void openClusterBarrier();
  ReleaseChain::Audience audienceOf(unsigned scope) const {
    return {scope, std::array{block_, block_ / clusterSize_, 0U}[scope]};
  }
  bool observes(const emulator::Site& site, const ReleaseChain& chain) const;
  void readChain(const ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lanes);
  void writeChain(ReleaseChains& chains, uint64_t address, const emulator::Access& access, Mask lane);
  void accessChains(const emulator::Access& access);
  Actor startAsynchronous(const emulator::Access& access);

  const KernelFacts& facts_;
  ReleaseChains& globalChains_;
  const emulator::BlockView* resident_ = nullptr;
  ClusterCausality* cluster_ = nullptr;
  const uint32_t clusterSize_;
  const unsigned narrowestScope_;
  uint32_t block_ = 0;
  Time now_ = 0;
  Time floor_ = 0;
  bool hasClocks_ = false;
  std::vector<WarpState> warps_;
  std::map<unsigned, Clock> arrivals_;  ///< By barrier: what `bar.arrive` brought.
  std::vector<uint32_t> mbarrierQueues_;
  Clock proxyFenced_;
  PatternStarts releases_;
  PatternStarts relaxedReads_;
};

}  // namespace cudaemu::analysis
