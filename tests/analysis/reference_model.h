#pragma once

#include <algorithm>
#include <bitset>
#include <map>
#include <set>
#include <utility>

#include "emulator/execution/block.h"
#include "emulator/execution/launch.h"

namespace cudaemu::tests {

/// Chapter 8 of the PTX manual, definition by definition, with no thought for speed. Each thread's each operation is an
/// event that holds the set of all events before it. It needs one worker, and knows no clusters or asynchronous work.
class ReferenceModel : public emulator::Tool {
 public:
  /// "shared-race" and "global-race", as far as the last launch had them.
  std::set<std::string> races() const {
    std::set<std::string> kinds;
    for (size_t later = 0; later < events_.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) {
        if (conflict(events_[earlier], events_[later]) && !areMorallyStrong(events_[earlier], events_[later]) &&
            !precedes(earlier, later))
          kinds.insert(events_[later].isShared ? "shared-race" : "global-race");
      }
    }
    return kinds;
  }

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& /*launch*/) override {
    return std::make_unique<Launches>(*this);
  }

  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
    emulator::Subscription wanted{.synchronisation = site.instruction->opcode() != ptx::Opcode::BarSync};
    wanted[emulator::Place::Global] = wanted[emulator::Place::Shared] = emulator::Subscription::Delivery::Immediate;
    return wanted;
  }

 private:
  using EventSet = std::bitset<2048>;
  using Thread = std::pair<uint32_t, unsigned>;  ///< The block, and the thread in it.

  struct Event {
    Thread thread;
    ptx::Ordering ordering;
    ptx::Scope scope;
    bool isFence = false;
    bool isShared = false;
    bool reads = false;  ///< `red` does not (8.4).
    bool writes = false;
    bool isAtomic = false;
    uint64_t address = 0;
    uint32_t size = 0;
    EventSet before{};               ///< In base causality order (8.9.5).
    std::vector<size_t> observed{};  ///< The writes before it in observation order (8.9.2).

    bool releases() const { return ordering >= ptx::Ordering::Release; }
    bool acquires() const { return ordering == ptx::Ordering::Acquire || ordering >= ptx::Ordering::AcqRel; }
  };

  static bool overlap(const Event& a, const Event& b) {
    return a.address < b.address + b.size && b.address < a.address + a.size &&
           (!a.isShared || a.thread.first == b.thread.first);
  }
  static bool conflict(const Event& a, const Event& b) { return overlap(a, b) && (a.writes || b.writes); }

  /// 8.7
  static bool areMorallyStrong(const Event& a, const Event& b) {
    const auto reaches = [&](const Event& event) {
      return event.ordering != ptx::Ordering::Weak &&
             (event.scope >= ptx::Scope::Gpu || a.thread.first == b.thread.first);
    };
    return (a.thread == b.thread || (reaches(a) && reaches(b))) &&
           (a.isFence || b.isFence || (a.address == b.address && a.size == b.size));
  }

  /// Causality order (8.9.5).
  bool precedes(size_t x, size_t y) const {
    for (size_t z = x; z < y; ++z) {
      if (events_[y].before[z] && (z == x || (events_[z].reads && std::ranges::count(events_[z].observed, x) != 0)))
        return true;
    }
    return false;
  }

  /// Synchronises the release patterns that `read` observed with the acquire pattern that `last` ends (8.8, 8.9.4).
  void acquire(const Event& read, Event& last) const {
    for (const size_t write : read.observed) {
      for (size_t first = 0; first <= write; ++first) {
        const Event& head = events_[first];
        if (head.thread == events_[write].thread && head.releases() &&
            (head.isFence || overlap(head, events_[write])) && areMorallyStrong(head, last))
          last.before |= head.before;
      }
    }
  }

  void add(Event event) {
    event.before = past_[event.thread];
    for (size_t n = events_.size(); (event.reads || event.isAtomic) && n-- > 0;) {
      if (!events_[n].writes || !overlap(events_[n], event)) continue;
      if (areMorallyStrong(events_[n], event)) {
        if (events_[n].isAtomic) event.observed = events_[n].observed;
        event.observed.push_back(n);
      }
      break;
    }
    if (event.acquires() && event.reads) acquire(event, event);
    for (const Event& read : events_) {
      if (event.acquires() && read.thread == event.thread && read.reads && read.ordering != ptx::Ordering::Weak &&
          (event.isFence || overlap(read, event)))
        acquire(read, event);
    }
    past_[event.thread] = EventSet(event.before).set(events_.size());
    events_.push_back(std::move(event));
  }

  class Blocks : public emulator::BlockObserver {
   public:
    explicit Blocks(ReferenceModel& model) : model_(model) {}

    void beforeAccess(const emulator::Warp& warp, const emulator::Access& access) override {
      using Kind = emulator::AccessKind;
      for (const unsigned lane : emulator::LanesOf{access.lanes}) {
        model_.add({.thread = {warp.block.index().x, warp.index * 32 + lane},
                    .ordering = access.site->ordering(),
                    .scope = access.site->scope(),
                    .isShared = access.place == emulator::Place::Shared,
                    .reads = access.kind == Kind::Load || access.kind == Kind::Atomic,
                    .writes = access.kind != Kind::Load,
                    .isAtomic = access.kind >= Kind::Atomic,
                    .address = access.address(lane),
                    .size = access.size});
      }
    }

    void onSynchronise(const emulator::Block& block, const emulator::Synchronisation& event) override {
      using Kind = emulator::Synchronisation::Kind;
      std::vector<Thread> threads;
      for (unsigned n = 0; n < block.warps().size() * 32; ++n) {
        if (event.kind == Kind::BarrierOpen ? emulator::hasLane(event.warps, n / 32)
                                            : n / 32 == event.warp->index && emulator::hasLane(event.lanes, n % 32))
          threads.emplace_back(block.index().x, n);
      }
      EventSet joined;
      for (const Thread& thread : threads) joined |= model_.past_[thread];
      if (event.kind == Kind::BarrierArrive) arrived_[event.barrier] |= joined;
      if (event.kind == Kind::BarrierOpen) joined |= std::exchange(arrived_[event.barrier], {});
      for (const Thread& thread : threads) {
        if (event.kind == Kind::Fence) model_.add({thread, event.site->ordering(), event.site->scope(), true});
        if (event.kind == Kind::Warp || event.kind == Kind::BarrierOpen) model_.past_[thread] = joined;
      }
    }

   private:
    ReferenceModel& model_;
    std::map<unsigned, EventSet> arrived_;
  };

  class Launches : public emulator::LaunchObserver {
   public:
    explicit Launches(ReferenceModel& model) : model_(model) {}
    std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(model_); }

   private:
    ReferenceModel& model_;
  };

  std::vector<Event> events_;
  std::map<Thread, EventSet> past_;
};

}  // namespace cudaemu::tests
