#include "analysis/checks/streams/stream_race_detector.h"

#include <deque>
#include <set>
#include <utility>

#include "analysis/checks/streams/describe.h"
#include "analysis/checks/streams/journal.h"
#include "analysis/ordering/narrows.h"
#include "analysis/shadow/mappings.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/operations.h"

namespace cudaemu::analysis {
namespace {

using emulator::Operation;

/// Strong accesses race only between devices, and only if the scope of one is narrower than the system.
bool mayConflict(Touch a, Touch b, bool crossesDevices) {
  const bool areMorallyStrong = crossesDevices ? isSystemWide(a) && isSystemWide(b) : isStrong(a) && isStrong(b);
  return (isWrite(a) || isWrite(b)) && !areMorallyStrong;
}

/// Whether all that would race with `earlier` races with `later` too, given that they are ordered.
bool standsFor(const Use& laterUse, const Use& earlierUse) {
  const Patch& later = laterUse.patch;
  const Patch& earlier = earlierUse.patch;
  if (later.touch != earlier.touch && later.touch != Touch::Write) return false;
  if (isStrong(later.touch) && laterUse.device != earlierUse.device) return false;
  return later.covers(earlier);
}

/// Those of an operation that is no launch, one for each allocation.
class Footprints {
 public:
  void add(const emulator::Strided& side, const emulator::Box& box, Touch touch) {
    if (side.allocation == nullptr || box.volume() == 0) return;
    const auto mark = [&](const std::byte* bytes, uint64_t size) {
      const uint64_t address = side.allocation->base + static_cast<uint64_t>(bytes - side.allocation->bytes);
      forEachFirstMapping(*side.allocation, address, size,
                          [&](emulator::Mapping at, uint64_t /*offset*/, uint64_t part) {
                            const auto [place, isNew] = places_.try_emplace(at.allocation, all_.size());
                            if (isNew) all_.emplace_back(*at.allocation);
                            all_[place->second].markRange(touch, at.address, part);
                          });
    };
    if (side.span(box) == box.volume()) return mark(side.bytes, box.volume());
    for (uint64_t row = 0; row < box.rows(); ++row) mark(side.row(box, row), box.width);
  }

  std::vector<Touched> take() {
    std::vector<Touched> taken;
    for (Footprint& footprint : all_) taken.push_back(footprint.take());
    return taken;
  }

 private:
  std::vector<Footprint> all_;
  std::map<const emulator::Allocation*, size_t> places_;
};

bool hasReached(const emulator::Transfer* transfer, const emulator::ValueWait& wait) {
  if (transfer->to.allocation != &wait.allocation || !transfer->hasBegun()) return false;
  const std::byte* word = wait.allocation.bytesAt(wait.address);
  return word + wait.size > transfer->to.bytes && word < transfer->to.bytes + transfer->to.span(transfer->box);
}

}  // namespace

class StreamRaceDetector::History {
 public:
  History(Collector& collector, const OperationOrder& order, Options options)
      : collector_(collector), order_(order), options_(options) {}

  void submit(Operation& operation) {
    if (operation.kind == Operation::Kind::Marker) return;
    const OrderedOperationPtr step = stepOf(operation);
    ++pending_;
    if (!step->isFromDevice) step->clock.join(signals.offeredToHost());
    // What follows it must wait to learn what its threads acquire.
    if (operation.kind == Operation::Kind::Launch && std::exchange(expectsOpenLaunch, false)) step->isSettled = false;
    narrows_.add(step);
    if (const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation))
      watch(step, std::bind_front(hasReached, transfer));
    if (operation.kind != Operation::Kind::Launch) return;
    if (options_.leavesLaunchesOut) watch(step, [](const emulator::ValueWait& wait) { return !wait.opener; });
    for (const emulator::Allocation* input : std::exchange(expectedInputs, {})) addUnrecorded(step, *input, false);
  }

  void addUnrecorded(const OrderedOperationPtr& step, const emulator::Allocation& allocation, bool mayWrite) {
    Unrecorded& known = unrecorded_[&allocation];
    if (!known.latest || known.latest->serial < step->serial) known.latest = step;
    known.mayWrite |= mayWrite;
  }

  /// The host check would take a launch with no uses for one that was left out.
  bool isSolitary(const OrderedOperationPtr& step) const {
    return !options_.leavesLaunchesOut && order_.precedesAllToCome(*step) && narrows_.isNext(step);
  }

  void watch(const OrderedOperationPtr& step, WriteProbe hasWritten) { unfinished_[step] = std::move(hasWritten); }

  void unwatch(const OrderedOperationPtr& step) { unfinished_.erase(step); }

  /// A wait for a value follows whatever has written its word, even what has yet to end. A launch that is left out may
  /// have, and so may a host function. Of a launch that released the word, it follows only what that released.
  void open(const emulator::ValueWait& wait) {
    OrderedOperation& step = *stepOf(wait);
    wait.opener ? stepOf(*wait.opener)->addTo(step.clock) : step.clock.join(leftOut_);
    const uint64_t address = firstMappingOf(wait.allocation, wait.address).address;
    Signals::Offer offer = signals.offerAt(address, kSystemScope, 0);
    if (offer.releasers.empty()) offer = signals.offerAt(address, kDeviceScope, wait.allocation.device);
    step.clock.join(offer.released);
    const auto follow = [&](const OrderedOperation& writer) {
      if (std::ranges::count(offer.releasers, writer.link) == 0) writer.addTo(step.clock);
    };
    for (const auto& [writer, hasWritten] : unfinished_) {
      if (!step.isIn(writer->clock) && hasWritten(wait)) follow(*writer);
    }
    for (const Touch touch : kWritingTouches) {
      uses_.search(touch, address / 64, address / 64 + 1, [&](const Use& use) {
        if (use.patch.touches(address, wait.size)) follow(*use.step);
        return false;
      });
    }
  }

  void add(const OrderedOperationPtr& step, std::vector<Touched> footprints, int device = 0,
           const std::shared_ptr<Journal>& journal = nullptr) {
    step->settle();
    hasOtherDevices_ |= device != 0;
    std::vector<Use> uses;
    for (auto& [allocation, serial, patches] : footprints) {
      if (serial != allocation->serial) continue;  // It was freed long ago.
      const uint64_t heapBlock = allocation->kind == emulator::MemoryKind::Heap ? serial : 0;
      const size_t first = uses.size();
      if (patches.size() > first) uses.reserve(first + patches.size());
      for (Patch& patch : patches) uses.push_back({step, allocation, std::move(patch), heapBlock, device, journal});
      if (uses.size() != first) requireWithinLifetime(uses[first]);
    }
    for (const Use& use : uses) {
      if (options_.races) requireOrderWithUnrecorded(*step, *use.allocation, isWrite(use.patch.touch));
    }
    // A pair of operations gets one finding, and its data says more than its flag.
    Rivals rivals{.areNone = !uses.empty() && tips_.advance(*step) && !journal};
    for (const bool areStrong : {false, true}) {
      for (const Use& use : uses) {
        if (isStrong(use.patch.touch) == areStrong) compare(use, rivals);
      }
    }
    if (options_.observer != nullptr) options_.observer->onUses(step, uses);
    for (Use& use : uses) uses_.add(std::move(use));
    if (journal) keep(journal);
  }

  /// An allocation or a free must come after all uses of the memory so far.
  void crossEdge(const OrderedOperationPtr& edge, const emulator::Allocation& allocation) {
    edges_[&allocation] = edge;
    const bool frees = edge->kind == Operation::Kind::Free;
    std::set<const OrderedOperation*> reported;
    for (const Touch touch : kTouches) {
      uses_.search(touch, allocation.base / 64, (allocation.base + allocation.size) / 64 + 1, [&](const Use& use) {
        if (!use.step->isIn(edge->clock) && reported.insert(use.step.get()).second) reportOutside(use, *edge);
        return frees;
      });
    }
    if (!frees) return;
    freed_.insert(&allocation);
    if (options_.frees) requireOrderWithUnrecorded(*edge, allocation, true);
    unrecorded_.erase(&allocation);
  }

  void complete(const OrderedOperationPtr& step) {
    narrows_.remove(step);
    if (unfinished_.erase(step) != 0 && step->kind == Operation::Kind::Launch) step->addTo(leftOut_);
    if (--pending_ != 0) return;
    reportEarlyUses();
    forget();
  }

  void reportEarlyUses() {
    for (auto& [allocation, finding] : std::exchange(earlyUses_, {})) {
      if (finding) collector_.add(std::move(*finding));
    }
  }

  void wait() {
    hasLearnt_ = true;
    signals.setHostPast(order_.past());
    if (pending_ == 0) forget();
  }

  std::vector<const emulator::Allocation*> expectedInputs;
  bool expectsOpenLaunch = false;
  Signals signals;

 private:
  /// The operations that one has been compared with.
  struct Rivals {
    bool areNone = false;                         ///< It follows all others that have uses.
    std::set<const OrderedOperation*> settled{};  ///< They have their finding, or need none.
    std::map<std::pair<const emulator::Kernel*, decltype(emulator::HostStack::returnAddresses)>, unsigned> byOrigin{};
  };
  static constexpr unsigned kMostAlike = 4;
  /// The launches that have used an allocation, and left no footprint there. Each follows those before it.
  struct Unrecorded {
    OrderedOperationPtr latest;
    bool mayWrite = false;
  };

  void requireOrderWithUnrecorded(const OrderedOperation& step, const emulator::Allocation& allocation, bool writes) {
    const auto found = unrecorded_.find(&allocation);
    if (found == unrecorded_.end() || !(writes || found->second.mayWrite)) return;
    const OrderedOperation& other = *found->second.latest;
    if (!other.isIn(step.clock) && !step.isIn(other.clock))
      collector_.addIncomplete(describeUnrecorded(step, other, allocation));
  }

  /// For a use that ends after the latest allocation or free of its memory has.
  void requireWithinLifetime(const Use& use) {
    const auto found = edges_.find(use.allocation);
    if (found == edges_.end()) return;
    const OrderedOperation& edge = *found->second;
    // After a free, the record may have gone to another allocation.
    const bool isGone = use.allocation->accessible == 0 && use.allocation->kind != emulator::MemoryKind::Heap;
    if (edge.kind == Operation::Kind::Free ? isGone && !use.step->isIn(edge.clock) : !edge.isIn(use.step->clock))
      reportOutside(use, edge);
  }

  void reportOutside(const Use& use, const OrderedOperation& edge) {
    if (edge.kind == Operation::Kind::Allocate) {
      if (options_.races && !earlyUses_.contains(use.allocation))
        earlyUses_[use.allocation] = describeUseOutsideLifetime(use, edge);
      return;
    }
    // A copy or fill that the host submits after the free is a misuse of the API, and has been reported as that.
    const bool isTransfer = use.step->kind == Operation::Kind::Copy || use.step->kind == Operation::Kind::Fill;
    if (options_.frees && !(isTransfer && !use.step->isFromDevice && use.step->serial > edge.serial))
      collector_.add(describeUseOutsideLifetime(use, edge));
  }

  /// Drops what the host has waited for, since all later work follows it.
  void forget() {
    if (!std::exchange(hasLearnt_, false)) return;
    std::erase_if(unrecorded_, [&](const auto& entry) { return entry.second.latest->isIn(order_.past()); });
    // Nothing is pending, so a later use of what is freed will fault.
    for (const emulator::Allocation* allocation : std::exchange(freed_, {})) {
      if (edges_.at(allocation)->kind == Operation::Kind::Free) edges_.erase(allocation);
    }
    uses_.thinOut(order_.past());
    signals.forget(order_.past());
  }

  /// A journal lives as long as any of its launch's uses, unless later ones need the room.
  void keep(const std::shared_ptr<Journal>& journal) {
    journalEntries_ += journals_.emplace_back(journal, journal->size()).second;
    while (!journals_.empty() && (journals_.front().first.expired() || journalEntries_ > 4 * Journal::kMostEntries)) {
      if (const auto oldest = journals_.front().first.lock()) oldest->discard();
      journalEntries_ -= journals_.front().second;
      journals_.pop_front();
    }
  }

  void compare(const Use& use, Rivals& rivals) {
    const auto isReplaced = [&](const Use& earlier) {
      return earlier.step->isIn(use.step->clock) && standsFor(use, earlier);
    };
    if (use.patch.touch != Touch::Write) uses_.searchRepeats(use, isReplaced);
    for (const Touch touch : kTouches) {
      if (!mayConflict(touch, use.patch.touch, hasOtherDevices_)) continue;
      // It can then neither race with them nor stand for them.
      if (rivals.areNone && touch != use.patch.touch && use.patch.touch != Touch::Write) continue;
      uses_.searchMeeting(touch, use.patch, [&](const Use& earlier) {
        if (earlier.heapBlock != use.heapBlock) return false;
        // A launch that has ended a wait for a value may end after what follows the wait.
        if (precedes(earlier, use) || precedes(use, earlier) || !options_.races ||
            rivals.settled.contains(earlier.step.get()) ||
            !mayConflict(touch, use.patch.touch, earlier.device != use.device))
          return isReplaced(earlier);
        const std::optional<Meeting> meeting = findMeeting(use, earlier);
        if (!meeting) return isReplaced(earlier);
        if (meeting->isDoubtful) {
          collector_.addIncomplete(describeDoubt(use, earlier));
          return false;
        }
        // A thousand streams that race make one finding, and should not cost a million comparisons.
        if (++rivals.byOrigin[{earlier.step->kernel, earlier.step->caller.returnAddresses}] > kMostAlike)
          return standsFor(use, earlier);
        rivals.settled.insert(earlier.step.get());
        collector_.add(describeRace(use, earlier, *meeting));
        earlyUses_[use.allocation].reset();
        return false;
      });
    }
  }

  Collector& collector_;
  const OperationOrder& order_;
  Options options_;
  uint64_t pending_ = 0;
  bool hasLearnt_ = false;
  bool hasOtherDevices_ = false;
  Uses uses_;
  Tips tips_;  ///< Of the operations that have had uses.
  Narrows narrows_;
  std::deque<std::pair<std::weak_ptr<Journal>, size_t>> journals_;  ///< Oldest first, with their sizes.
  size_t journalEntries_ = 0;
  std::map<const emulator::Allocation*, Unrecorded> unrecorded_;
  std::map<const emulator::Allocation*, OrderedOperationPtr>
      edges_;  ///< The latest allocation or free in stream order.
  std::set<const emulator::Allocation*> freed_;
  std::map<OrderedOperationPtr, WriteProbe> unfinished_;
  Clock leftOut_;  ///< The launches that have ended with no footprint.
  /// Uses before the allocation wait until the device is idle. A race on the memory says more, and cancels them.
  std::map<const emulator::Allocation*, std::optional<Finding>> earlyUses_;
};

StreamRaceDetector::StreamRaceDetector(Collector& collector, OperationOrder& order, Options options)
    : mutex_(order.mutex), history_(std::make_unique<History>(collector, order, options)) {}

StreamRaceDetector::~StreamRaceDetector() = default;

Signals& StreamRaceDetector::signals() { return history_->signals; }

std::shared_ptr<Journal> StreamRaceDetector::startLaunch(const emulator::Launch& launch, LaunchCausality* causality,
                                                         WriteProbe hasWritten) {
  const std::scoped_lock lock(mutex_);
  history_->watch(stepOf(launch), std::move(hasWritten));
  if (causality == nullptr) return nullptr;
  causality->open(launch, history_->signals);
  return std::make_shared<Journal>(*causality);
}

void StreamRaceDetector::addLaunch(const emulator::Launch& launch, const LaunchCausality& causality,
                                   const std::shared_ptr<Journal>& journal,
                                   const std::function<std::vector<Touched>()>& takeFootprints) {
  const std::scoped_lock lock(mutex_);
  const OrderedOperationPtr step = stepOf(launch);
  if (causality.isOpen()) causality.close(*step);
  history_->unwatch(step);
  history_->add(step, takeFootprints(), launch.device().ordinal, journal);
}

void StreamRaceDetector::addLaunch(const emulator::Launch& launch, std::vector<Touched> footprints) {
  const std::scoped_lock lock(mutex_);
  history_->unwatch(stepOf(launch));
  history_->add(stepOf(launch), std::move(footprints), launch.device().ordinal);
}

bool StreamRaceDetector::isSolitary(const emulator::Launch& launch) const {
  const std::scoped_lock lock(mutex_);
  return history_->isSolitary(stepOf(launch));
}

void StreamRaceDetector::addUnrecorded(const emulator::Launch& launch,
                                       std::span<const emulator::Allocation* const> allocations) {
  const std::scoped_lock lock(mutex_);
  for (const emulator::Allocation* allocation : allocations) history_->addUnrecorded(stepOf(launch), *allocation, true);
}

void StreamRaceDetector::expectOpenLaunch() {
  const std::scoped_lock lock(mutex_);
  history_->expectsOpenLaunch = true;
}

void StreamRaceDetector::expectUnwatchedReads(std::vector<const emulator::Allocation*> inputs) {
  const std::scoped_lock lock(mutex_);
  history_->expectedInputs = std::move(inputs);
}

void StreamRaceDetector::onSubmit(Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) {
  const std::scoped_lock lock(mutex_);
  history_->submit(operation);
  if (auto* write =
          operation.kind == Operation::Kind::Task ? dynamic_cast<emulator::ValueWrite*>(&operation) : nullptr) {
    write->onBegin = [this, write] {
      const std::scoped_lock held(mutex_);
      history_->signals.releaseFromStream(firstMappingOf(write->allocation, write->address).address,
                                          write->allocation.device, *stepOf(*write));
    };
  }
}

void StreamRaceDetector::onComplete(Operation& operation) {
  if (operation.kind == Operation::Kind::Marker) return;
  Footprints footprints;
  if (const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation))
    footprints.add(transfer->to, transfer->box, Touch::Write);
  if (const auto* copy = dynamic_cast<const emulator::Copy*>(&operation))
    footprints.add(copy->from, copy->box, Touch::Read);
  if (const auto* computation = dynamic_cast<const emulator::Computation*>(&operation)) {
    for (const auto& [side, box, isWritten, input] : computation->operands)
      footprints.add(side, box, isWritten ? Touch::Write : Touch::Read);
  }
  const std::scoped_lock lock(mutex_);
  if (const auto* wait = dynamic_cast<const emulator::ValueWait*>(&operation)) history_->open(*wait);
  history_->add(stepOf(operation), footprints.take());
  if (const auto* edge = dynamic_cast<const emulator::LifetimeEdge*>(&operation))
    history_->crossEdge(stepOf(operation), edge->allocation);
  history_->complete(stepOf(operation));
}

void StreamRaceDetector::onHostWait(const Operation& operation) {
  const std::scoped_lock lock(mutex_);
  if (operation.note) history_->wait();
}

void StreamRaceDetector::onExit() {
  const std::scoped_lock lock(mutex_);
  history_->reportEarlyUses();
}

}  // namespace cudaemu::analysis
