#pragma once

#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "analysis/checks/races/used_loads.h"
#include "analysis/shadow/strong_reads.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::tests {

/// Chapter 8 of the PTX manual, definition by definition, with the rulings of docs/checks.md. Each thread's each
/// operation is an event, each thread holds the set of all events before it, and nothing is ever forgotten. It watches
/// one launch, or two of which the second may start before the first ends, on one worker.
class ReferenceModel : public emulator::Tool {
 public:
  /// "shared-race", "global-race" and "stream-race", as far as there were errors of those kinds.
  const std::set<std::string>& races() const { return races_; }
  /// Whether a bulk copy overwrote shared memory after an ordered read, with no proxy fence.
  bool warnsOfProxy() const { return warnsOfProxy_; }

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override {
    clusterSize_ = launch.config().cluster.volume();
    launches_.push_back(&launch);
    return std::make_unique<Launches>(*this);
  }

  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
    emulator::Subscription wanted{.synchronisation = site.instruction->opcode() != ptx::Opcode::BarSync};
    wanted[emulator::Place::Global] = wanted[emulator::Place::Shared] = emulator::Subscription::Delivery::Immediate;
    return wanted;
  }

 private:
  using Kind = emulator::Synchronisation::Kind;
  using Id = size_t;
  static constexpr Id kNone = SIZE_MAX;
  static constexpr uint64_t kBlocksPerLaunch = 1 << 12;
  static constexpr size_t kMultiplies = 2;  ///< A wgmma-group holds the loads before it too.

  /// Copies share their bits.
  class EventSet {
   public:
    bool has(Id id) const { return id < bits_->size() && (*bits_)[id]; }
    void add(Id id) { own(id + 1).set(id); }
    void join(const EventSet& other) {
      if (other.bits_->empty() || other.bits_ == bits_ || other.bits_ == joined_) return;
      Bits bits = *(joined_ = other.bits_);
      bits.resize(own(bits.size()).size());
      *bits_ |= bits;
    }

   private:
    using Bits = boost::dynamic_bitset<>;
    Bits& own(size_t size) {
      if (bits_.use_count() > 1) bits_ = std::make_shared<Bits>(*bits_);
      if (bits_->size() < size) bits_->resize(size);
      return *bits_;
    }

    std::shared_ptr<Bits> bits_ = std::make_shared<Bits>();
    std::shared_ptr<Bits> joined_;
  };

  /// The first events of some release patterns.
  using Releases = std::shared_ptr<const std::set<Id>>;

  struct Thread {
    uint64_t block = 0;
    unsigned warp = 0;
    std::set<uint64_t> updating;  ///< What it has read, since the block's last barrier, for a volatile update.
    EventSet before;              ///< In base causality order (8.9.5), but for `own`.
    std::vector<Id> own;          ///< Its latest events.
    std::vector<Id> releases;
    std::set<std::pair<Id, uint64_t>> observed;  ///< The first events of release patterns, and where it read them.
    Releases lastObserved;
    std::array<EventSet, 2> awaited;             ///< What its waits on mbarriers found in its block, and beyond.
    std::vector<Id> copies;                      ///< All its `cp.async`.
    std::array<std::vector<Id>, 3> uncommitted;  ///< By `queueOf`.
    std::array<std::vector<std::vector<Id>>, 3> groups;
  };

  struct Event {
    Thread* thread;
    ptx::Ordering ordering;
    ptx::Scope scope;
    bool isFence = false;
    bool isShared = false;
    bool reads = false;  ///< `red` does not (8.4).
    bool writes = false;
    bool isAtomic = false;
    bool isAsynchronous = false;  ///< It is not in its thread's program order (8.9.1.1).
    bool usesAsyncProxy = false;
    bool isNonCoherent = false;
    bool isUpdate = false;  ///< A volatile store of a value that is computed from the location's own.
    bool isOverwritten = false;
    analysis::Purpose purpose = analysis::Purpose::Other;
    uint64_t address = 0;
    uint32_t size = 0;
    Id source = kNone;    ///< The write that it read, if they are morally strong.
    Releases released{};  ///< The patterns whose write is this one, or precedes it in observation order.

    bool releases() const { return ordering >= ptx::Ordering::Release; }
    bool acquires() const { return ordering == ptx::Ordering::Acquire || ordering >= ptx::Ordering::AcqRel; }
  };

  struct Barrier {
    EventSet arrived;
    EventSet completed;
  };

  struct ProxyFence {
    Id id;
    std::optional<ptx::Space> space;
  };

  /// The accesses to four bytes.
  struct History {
    std::vector<Id> writes;
    std::map<std::tuple<bool, uint64_t, uint32_t, ptx::Ordering, ptx::Scope, uint64_t>, std::vector<Id>> alike;
  };

  static bool overlap(const Event& a, const Event& b) {
    return a.address < b.address + b.size && b.address < a.address + a.size;
  }

  /// 8.7, leaving aside program order.
  bool reachEachOther(const Event& a, const Event& b) const {
    const auto reaches = [&](const Event& event) {
      if (event.ordering == ptx::Ordering::Weak) return false;
      if (event.scope == ptx::Scope::Cta) return a.thread->block == b.thread->block;
      return event.scope != ptx::Scope::Cluster || a.thread->block / clusterSize_ == b.thread->block / clusterSize_;
    };
    return reaches(a) && reaches(b) && (a.isFence || b.isFence || (a.address == b.address && a.size == b.size));
  }

  bool areMorallyStrong(const Event& a, const Event& b) const {
    return reachEachOther(a, b) || (a.thread == b.thread && !a.isAsynchronous && !b.isAsynchronous &&
                                    a.address == b.address && a.size == b.size);
  }

  /// Whether `x` is before the thread's next event in base causality order.
  bool isBefore(Id x, const Thread& thread) const {
    return thread.before.has(x) || (events_[x].thread == &thread && !events_[x].isAsynchronous);
  }

  /// The write before `write` in observation order (8.9.2), which passes through atomics.
  Id previous(Id write) const { return events_[write].isAtomic ? events_[write].source : kNone; }

  bool observes(const Event& read, Id x) const {
    Id write = read.source;
    while (write != kNone && write > x) write = previous(write);
    return write == x;
  }

  static uint64_t launchOf(const Thread& thread) { return thread.block / kBlocksPerLaunch; }

  /// A ruling: `.shared::cta` leaves out only what its own block did to another's memory.
  bool covers(const ProxyFence& fence, const Event& access) const {
    if (!fence.space) return true;
    if (!access.isShared || fence.space == ptx::Space::Global)
      return !access.isShared && fence.space == ptx::Space::Global;
    const uint64_t block = access.thread->block;
    return fence.space == ptx::Space::SharedCluster || events_[fence.id].thread->block != block ||
           static_cast<uint32_t>(access.address >> 32 & INT32_MAX) == block;
  }

  bool isFenced(Id x, const Event& y) const {
    return std::ranges::any_of(proxyFences_, [&](const ProxyFence& fence) {
      return covers(fence, events_[x]) && pasts_.at(fence.id).has(x) && isBefore(fence.id, *y.thread);
    });
  }

  /// Causality order (8.9.5).
  bool precedes(Id x, const Event& y, const History& history, bool needsPoll = false) {
    const Event& earlier = events_[x];
    const bool isOwnLaunch = launchOf(*earlier.thread) == launchOf(*y.thread);
    if (y.isNonCoherent) return !isOwnLaunch && startOf(launchOf(*y.thread)).has(x);
    if (isOwnLaunch && y.usesAsyncProxy && !earlier.usesAsyncProxy && isBefore(x, *y.thread)) {
      warnsOfProxy_ |= !earlier.writes && earlier.isShared && !isFenced(x, y);
      return !earlier.writes || isFenced(x, y);
    }
    const auto observedIt = [&](Id z) {
      return z >= x && events_[z].reads && (!needsPoll || events_[z].purpose == analysis::Purpose::Poll) &&
             isBefore(z, *y.thread) && observes(events_[z], x);
    };
    // A ruling: the read itself follows a write that it has observed, if the write's scope is the wide one.
    const bool isWide = earlier.ordering != ptx::Ordering::Weak && earlier.scope >= ptx::Scope::Gpu;
    if (y.reads && !needsPoll && isOwnLaunch && isWide && observes(y, x)) return true;
    return isBefore(x, *y.thread) || std::ranges::any_of(history.alike, [&](const auto& group) {
             return std::ranges::any_of(group.second, observedIt);
           });
  }

  /// The two rulings by which volatile accesses are errors. A load that its thread has overwritten counts only as part
  /// of an update, so that polling for the update's store is enough.
  static bool misuseVolatile(const Event& a, const Event& b) {
    if (a.ordering != ptx::Ordering::Volatile || b.ordering != ptx::Ordering::Volatile || a.isOverwritten) return false;
    if (a.isUpdate && b.isUpdate) return true;
    const bool isOneWarp = a.thread->block == b.thread->block && a.thread->warp == b.thread->warp;
    const bool readsData = a.writes && b.writes ? a.isUpdate : (a.writes ? b : a).purpose == analysis::Purpose::Data;
    return a.isShared && !isOneWarp && readsData;
  }

  /// Leaves out the threads' own stores, unless a finished copy has overwritten them.
  void addPastButStores(EventSet& set, const EventSet& past) const {
    for (Id id = 0; id < events_.size(); ++id) {
      const Event& event = events_[id];
      if (!past.has(id) || (event.writes && !event.isAsynchronous)) continue;
      set.add(id);
      for (uint64_t word = event.address / 4; event.writes && word * 4 < event.address + event.size; ++word) {
        for (const Id store : histories_.at(word).writes) {
          if (store < id && past.has(store)) set.add(store);
        }
      }
    }
  }

  EventSet wholeOf(uint64_t launch) const {
    EventSet all;
    for (Id id = 0; id < events_.size(); ++id) {
      if (launchOf(*events_[id].thread) == launch) all.add(id);
    }
    return all;
  }

  /// A dependent launch starts at the trigger of the one before it, or when its blocks exit if it has none.
  EventSet startOf(uint64_t launch) const {
    if (!launches_[launch]->config().earlyStart) return {};
    EventSet atEnd;
    if (!atTrigger_) addPastButStores(atEnd, wholeOf(launch - 1));
    return atTrigger_.value_or(atEnd);
  }

  static void addPast(EventSet& set, const Thread& thread) {
    set.join(thread.before);
    for (const Id id : thread.own) set.add(id);
  }

  /// Puts an event in program order, and synchronises the release patterns that its thread has observed with the
  /// acquire patterns that it ends (8.8, 8.9.4).
  void append(const Event& event) {
    Thread& thread = *event.thread;
    const Releases read = event.source == kNone ? nullptr : events_[event.source].released;
    if (event.reads && read && read != std::exchange(thread.lastObserved, read)) {
      for (const Id first : *read) thread.observed.emplace(first, event.address);
    }
    if (event.acquires() && event.isFence) {
      thread.before.join(thread.awaited[0]);
      if (event.scope != ptx::Scope::Cta) thread.before.join(thread.awaited[1]);
    }
    for (const auto& [first, address] : thread.observed | std::views::reverse) {
      if (!event.acquires()) break;
      if ((event.isFence || address == event.address) && !isBefore(first, thread) &&
          areMorallyStrong(events_[first], event))
        thread.before.join(pasts_.at(first));
    }
    thread.own.push_back(events_.size());
    if (event.releases()) {
      thread.releases.push_back(events_.size());
      addPast(pasts_[events_.size()], thread);
    }
    Releases& released = events_.emplace_back(event).released = event.isAtomic ? read : nullptr;
    for (const Id first : thread.releases) {
      if (!event.writes || !(events_[first].isFence || overlap(events_[first], event))) continue;
      if (released && released->contains(first)) continue;
      std::set<Id> more = released ? *released : std::set<Id>{};
      more.insert(first);
      released = std::make_shared<const std::set<Id>>(std::move(more));
    }
  }

  void access(Event event) {
    const Id id = events_.size();
    for (const Id write : histories_[event.address / 4].writes | std::views::reverse) {
      if (!overlap(events_[write], event)) continue;
      if (areMorallyStrong(events_[write], event)) event.source = write;
      break;
    }
    event.isAsynchronous ? events_.push_back(event) : append(event);
    for (uint64_t word = event.address / 4; word * 4 < event.address + event.size; ++word) {
      History& history = histories_[word];
      for (const auto& group : history.alike | std::views::values) {
        const Event& any = events_[group.front()];
        const char* ofLaunch = event.isShared ? "shared-race" : "global-race";
        const char* kind = launchOf(*any.thread) == launchOf(*event.thread) ? ofLaunch : "stream-race";
        const bool isStrong = reachEachOther(any, event);
        if (!(any.writes || event.writes) || !overlap(any, event) || races_.contains(kind) ||
            (isStrong && event.ordering != ptx::Ordering::Volatile))
          continue;
        for (const Id other : group) {
          events_[other].isOverwritten |= !any.writes && events_[other].thread == event.thread;
          if ((!isStrong || misuseVolatile(events_[other], event)) && !precedes(other, event, history, isStrong))
            races_.insert(kind);
        }
      }
      if (event.writes) history.writes.push_back(id);
      history.alike[{event.writes, event.address, event.size, event.ordering, event.scope, event.thread->block}]
          .push_back(id);
    }
  }

  uint64_t numberOf(const emulator::BlockView& block) const {
    const auto launch = static_cast<uint64_t>(std::ranges::find(launches_, &block.launch) - launches_.begin());
    return launch * kBlocksPerLaunch + block.cluster.number() * clusterSize_ + block.rank;
  }

  Thread& threadOf(const emulator::BlockView& block, unsigned warp, unsigned lane) {
    const auto [entry, isNew] = threads_.try_emplace(numberOf(block) << 10 | warp << 5 | lane);
    Thread& thread = entry->second;
    thread.block = numberOf(block);
    thread.warp = warp;
    if (isNew) thread.before = startOf(launchOf(thread));
    return thread;
  }

  /// What a strong read is for is a matter of the text, and is taken from the detector.
  analysis::Traits traitsOf(const emulator::Site& site) {
    const ptx::Function& code = site.routine->code;
    std::vector<analysis::Traits>& traits = traits_[&code];
    if (traits.empty()) traits = analysis::traitsOf(*site.routine);
    return traits[static_cast<size_t>(site.instruction - code.instructions.data())];
  }

  /// The others drop what they load, which `used_loads_test.cpp` puts to the proof.
  emulator::Mask usedLanesOf(const emulator::Access& made) {
    const ptx::Function& code = made.site->routine->code;
    return made.lanes & usedLoads_.try_emplace(&code, code).first->second.lanesOf(made.site->id, made.warp);
  }

  /// A number for a `.shared::cluster` address that no other memory of the launch has.
  uint64_t locate(const emulator::BlockView& block, uint32_t address) const {
    const uint32_t owner = address >> emulator::kClusterRankShift;
    const uint64_t number = owner == 0 ? numberOf(block) : numberOf(block) - block.rank + owner - 1;
    return uint64_t{1} << 63 | number << 32 | address % (1U << emulator::kClusterRankShift);
  }

  static size_t queueOf(const emulator::Site& site) {
    const std::string& spelling = site.mnemonic().spelling;
    return spelling.starts_with("wgmma") ? kMultiplies : spelling.find(".bulk") != std::string::npos ? 1 : 0;
  }

  void onAccess(const emulator::WarpView& warp, const emulator::Access& made) {
    using emulator::AccessKind;
    const bool isShared = made.place == emulator::Place::Shared;
    const size_t queue = queueOf(*made.site);
    const analysis::Traits traits = traitsOf(*made.site);
    const std::string& spelling = made.site->mnemonic().spelling;
    for (const unsigned lane : emulator::LanesOf{usedLanesOf(made)}) {
      Thread& thread = threadOf(warp.block, warp.index, lane);
      const uint64_t address =
          isShared ? locate(warp.block, static_cast<uint32_t>(made.address(lane))) : made.address(lane);
      const bool isUpdate = made.kind != AccessKind::Load && thread.updating.erase(address) != 0 && traits.isInUpdate;
      if (made.kind == AccessKind::Load && traits.isInUpdate) thread.updating.insert(address);
      if (made.completion == emulator::Completion::None) {
        if (made.kind == AccessKind::Load) thread.uncommitted[kMultiplies].push_back(events_.size());
      } else if (made.completion == emulator::Completion::Mbarrier) {
        mbarriers_[locate(warp.block, made.mbarrier)].arrived.add(events_.size());
      } else {
        thread.uncommitted[queue].push_back(events_.size());
        if (queue == 0) thread.copies.push_back(events_.size());
      }
      access({.thread = &thread,
              .ordering = made.site->ordering(),
              .scope = made.site->scope(),
              .isShared = isShared,
              .reads = made.kind == AccessKind::Load || made.kind == AccessKind::Atomic,
              .writes = made.kind != AccessKind::Load,
              .isAtomic = made.kind >= AccessKind::Atomic,
              .isAsynchronous = made.completion != emulator::Completion::None,
              .usesAsyncProxy = queue != 0,
              .isNonCoherent = spelling.find(".nc") != std::string::npos || spelling.starts_with("tex."),
              .isUpdate = isUpdate,
              .purpose = traits.purpose,
              .address = address,
              .size = made.size});
    }
  }

  /// What an arrival releases in `scope`. A relaxed one, or one of a narrower scope, releases what the fences did.
  EventSet releasedBy(const Thread& thread, const emulator::Site& site, ptx::Scope scope) const {
    EventSet released;
    if (site.ordering() >= ptx::Ordering::Release && site.scope() >= scope) addPast(released, thread);
    for (const Id id : thread.releases) {
      if (events_[id].isFence && events_[id].scope >= scope) released.join(pasts_.at(id));
    }
    return released;
  }

  /// A ruling: between blocks, only the threads' own stores need cluster scope.
  void arriveAt(uint64_t mbarrier, const Thread& thread, const EventSet& inBlock, const EventSet& inCluster) {
    if ((mbarrier >> 32 & INT32_MAX) == thread.block) return mbarriers_[mbarrier].arrived.join(inBlock);
    addPastButStores(mbarriers_[mbarrier].arrived, inBlock);
    fromOthers_[mbarrier].arrived.join(inCluster);
  }

  void waitAt(uint64_t mbarrier, Thread& thread, const emulator::Site& site) {
    const bool acquires = site.ordering() != ptx::Ordering::Relaxed;
    (acquires ? thread.before : thread.awaited[0]).join(mbarriers_[mbarrier].completed);
    (acquires && site.scope() != ptx::Scope::Cta ? thread.before : thread.awaited[1])
        .join(fromOthers_[mbarrier].completed);
  }

  void controlDependents(Thread& thread, const emulator::Site& site) {
    const bool isFirst = launchOf(thread) == 0;
    if (site.mnemonic().has("wait") && !isFirst) thread.before.join(wholeOf(0));
    if (site.mnemonic().has("wait") || !isFirst) return;
    EventSet past;
    addPast(past, thread);
    if (!atTrigger_) atTrigger_.emplace();
    addPastButStores(*atTrigger_, past);
    atTrigger_->join(releasedBy(thread, site, ptx::Scope::Gpu));
  }

  void fence(Thread& thread, const emulator::Site& site) {
    const std::string& spelling = site.mnemonic().spelling;
    if (spelling.find(".proxy.async") != std::string::npos) {
      const std::vector<ptx::Space>& spaces = site.mnemonic().spaces;
      proxyFences_.push_back({events_.size(), spaces.empty() ? std::nullopt : std::optional(spaces[0])});
      addPast(pasts_[events_.size()], thread);
      append({&thread, ptx::Ordering::Weak, site.scope(), true});
    } else if (spelling.find(".proxy") == std::string::npos && !site.mnemonic().has("mbarrier_init")) {
      append({&thread, site.ordering(), site.scope(), true});
    }
  }

  /// What one thread does alone.
  void synchronise(const emulator::BlockView& block, const emulator::Synchronisation& event, Thread& thread) {
    const auto mbarrier = [&]() -> Barrier& { return mbarriers_[locate(block, event.barrier)]; };
    auto& groups = thread.groups[queueOf(*event.site)];
    switch (event.kind) {
      case Kind::Fence: return fence(thread, *event.site);
      case Kind::BarrierArrive: return addPast(arrivals_[{numberOf(block), event.barrier}], thread);
      case Kind::ClusterArrive:
        return clusterBarriers_[block.cluster.number()].arrived.join(
            releasedBy(thread, *event.site, ptx::Scope::Cluster));
      case Kind::ClusterWait: return thread.before.join(clusterBarriers_[block.cluster.number()].completed);
      case Kind::MbarrierInit: mbarrier() = fromOthers_[locate(block, event.barrier)] = {}; return;
      case Kind::MbarrierArrive:
        return arriveAt(locate(block, event.barrier), thread, releasedBy(thread, *event.site, ptx::Scope::Cta),
                        releasedBy(thread, *event.site, ptx::Scope::Cluster));
      case Kind::MbarrierRelease: {
        EventSet past;
        addPast(past, thread);
        return arriveAt(locate(block, event.barrier), thread, past, past);
      }
      case Kind::MbarrierArriveAsync:
        for (const Id id : thread.copies) mbarrier().arrived.add(id);
        return;
      case Kind::MbarrierWait: return waitAt(locate(block, event.barrier), thread, *event.site);
      case Kind::GridDependency: return controlDependents(thread, *event.site);
      case Kind::TensorMapAcquire:
      case Kind::TensorMapRead: return;
      case Kind::AsyncCommit: return groups.push_back(std::exchange(thread.uncommitted[queueOf(*event.site)], {}));
      default:
        for (size_t n = 0; n + event.barrier < groups.size(); ++n) {
          for (const Id id : groups[n]) {
            if (!events_[id].writes || !event.site->mnemonic().has("read")) thread.before.add(id);
          }
        }
    }
  }

  /// A wgmma-group is made of the same group of every thread in the warpgroup.
  void waitForMultiplies(const emulator::BlockView& block, unsigned warp, size_t left) {
    const size_t committed = threadOf(block, warp, 0).groups[kMultiplies].size();
    if (committed <= left) return;
    EventSet complete;
    for (unsigned index = warp / 4 * 128; index < warp / 4 * 128 + 128; ++index) {
      const Thread& member = threadOf(block, index / 32, index % 32);
      const size_t count = index / 32 == warp ? committed : committed - left;
      for (size_t n = 0; n < std::min(count, member.groups[kMultiplies].size()); ++n) {
        for (const Id id : member.groups[kMultiplies][n]) {
          if (n < committed - left || !events_[id].isAsynchronous) complete.add(id);
        }
      }
      for (const Id id : member.uncommitted[kMultiplies]) {
        if (index / 32 == warp && !events_[id].isAsynchronous) complete.add(id);
      }
    }
    for (unsigned lane = 0; lane < 32; ++lane) threadOf(block, warp, lane).before.join(complete);
  }

  /// `lanesOf(warp)` meet, and learn `joined` too.
  template <class LanesOfWarp>
  void meet(const emulator::BlockView& block, EventSet joined, LanesOfWarp lanesOf) {
    std::vector<Thread*> present;
    for (const emulator::WarpView& warp : block.warps()) {
      for (const unsigned lane : emulator::LanesOf{lanesOf(warp)})
        present.push_back(&threadOf(block, warp.index, lane));
    }
    for (const Thread* thread : present) addPast(joined, *thread);
    for (Thread* thread : present) {
      thread->before = joined;
      thread->own.clear();
    }
  }

  /// Threads that have exited count as present at a barrier that would have waited for them.
  void onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) {
    using emulator::WarpView;
    if (event.kind == Kind::Warp) {
      meet(block, {}, [&](const WarpView& warp) {
        return warp.index == event.warp
                   ? event.lanes | (warp.membersOf(emulator::firstLane(event.lanes)) & ~warp.alive())
                   : 0;
      });
    } else if (event.kind == Kind::BarrierOpen) {
      for (const WarpView& warp : block.warps()) {
        for (const unsigned lane : emulator::LanesOf{event.wholeBlock ? emulator::kAllLanes : 0})
          threadOf(block, warp.index, lane).updating.clear();
      }
      meet(block, std::exchange(arrivals_[{numberOf(block), event.barrier}], {}), [&](const WarpView& warp) {
        return event.wholeBlock || emulator::hasLane(event.warps, warp.index) ? emulator::kAllLanes : 0;
      });
    } else if (event.kind == Kind::ClusterOpen) {
      Barrier& barrier = clusterBarriers_[block.cluster.number()];
      for (const emulator::BlockView& member : block.cluster.blocks()) {
        for (const WarpView& warp : member.warps()) {
          for (const unsigned lane : emulator::LanesOf{~warp.alive()})
            addPast(barrier.arrived, threadOf(member, warp.index, lane));
        }
      }
      barrier.completed = barrier.arrived;
    } else if (event.kind == Kind::AsyncWait && queueOf(*event.site) == kMultiplies) {
      waitForMultiplies(block, event.warp, event.barrier);
    } else if (event.kind == Kind::MbarrierOpen) {
      for (Barrier* barrier : {&mbarriers_[locate(block, event.barrier)], &fromOthers_[locate(block, event.barrier)]})
        barrier->completed = barrier->arrived;
    } else {
      for (const unsigned lane : emulator::LanesOf{event.lanes})
        synchronise(block, event, threadOf(block, event.warp, lane));
    }
  }

  struct Blocks : emulator::BlockObserver {
    explicit Blocks(ReferenceModel& owner) : model(owner) {}
    void beforeAccess(const emulator::WarpView& warp, const emulator::Access& made) override {
      model.onAccess(warp, made);
    }
    void onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) override {
      model.onSynchronise(block, event);
    }
    ReferenceModel& model;
  };

  struct Launches : emulator::LaunchObserver {
    explicit Launches(ReferenceModel& owner) : model(owner) {}
    std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(model); }
    ReferenceModel& model;
  };

  uint64_t clusterSize_ = 1;
  std::vector<Event> events_;
  std::map<Id, EventSet> pasts_;  ///< Of releases and proxy fences.
  std::vector<ProxyFence> proxyFences_;
  std::vector<const emulator::Launch*> launches_;
  std::optional<EventSet> atTrigger_;
  std::map<const ptx::Function*, std::vector<analysis::Traits>> traits_;
  std::map<const ptx::Function*, analysis::UsedLoads> usedLoads_;
  std::unordered_map<uint64_t, Thread> threads_;
  std::unordered_map<uint64_t, History> histories_;
  std::map<std::pair<uint64_t, unsigned>, EventSet> arrivals_;  ///< By block and barrier.
  std::map<uint64_t, Barrier> clusterBarriers_;
  std::map<uint64_t, Barrier> mbarriers_;
  std::map<uint64_t, Barrier> fromOthers_;  ///< By mbarrier: what other blocks released at cluster scope.
  std::set<std::string> races_;
  bool warnsOfProxy_ = false;
};

}  // namespace cudaemu::tests
