#include "analysis/checks/host/host_race_detector.h"

#include <fmt/core.h>

#include <condition_variable>

#include "analysis/checks/host/flag_observer.h"
#include "analysis/checks/host/freed_pages.h"
#include "analysis/checks/host/host_findings.h"
#include "analysis/checks/host/reaches.h"
#include "analysis/checks/host/small_copies.h"
#include "analysis/source/python_stack.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

using emulator::Allocation;
using emulator::HostAccess;
using emulator::Operation;

class HostRaceDetector::State : public emulator::AccessListener {
 public:
  /// What the stream check has told of an operation that is about to complete.
  struct Record {
    std::vector<Use> uses;
    HostHistory::Ending ending;
  };

  State(Collector& findings, OperationOrder& operations, Options chosen)
      : collector(findings), order(operations), options(std::move(chosen)), history(findings) {}

  void onHostAccess(const HostAccess& seen) override {
    HostAccess access = seen;
    addPythonFrames(access.stack);
    std::unique_lock lock(order.mutex);
    if (const Allocation* allocation = freed.take(access.range))
      return collector.add(describeHostUseAfterFree(access, *allocation));
    const bool isAlone = smallCopies.isInDoubt(access) && emulator::otherThreads().empty() && hostFunctions == 0 &&
                         stall(lock, [&] { return unfinished == 0; });
    if (smallCopies.holdBack(access, isAlone)) return;
    const HostTime before = history.tick();
    if (history.add({.access = access, .isInHostFunction = runsHostFunctions})) pages.release();
    if (access.kind == HostAccess::Kind::Instruction && !runsHostFunctions && behindHostFunctions.meets(access.range)) {
      // A host function that ends while the access is held up has not waited for it.
      stalledAt = before;
      if (!stall(lock, [&] { return hostFunctions == 0; })) behindHostFunctions = {};
      stalledAt.reset();
    }
    if (access.kind == HostAccess::Kind::Instruction) pages.afterFault(access);
    if (access.kind == HostAccess::Kind::Free) forget(access.range);
  }

  /// Holds an access up until operations have ended. They may be waiting for it, so the patience has an end.
  template <class Lock, class Condition>
  bool stall(Lock& lock, Condition condition) {
    const auto start = std::chrono::steady_clock::now();
    const bool holds = completed.wait_for(lock, patience / 4, condition);
    patience -= std::min(patience, std::chrono::steady_clock::now() - start);
    return holds;
  }

  void onDeviceAccess(uint64_t address) override {
    const std::scoped_lock lock(order.mutex);
    pages.lend(address);
  }

  bool isDeviceIdle() const override { return unfinished == 0; }

  bool canWatch() {
    const char* obstacle = startWatching(*this, {emulator::kHostVisibleBase, emulator::kHostVisibleEnd});
    if (obstacle != nullptr) sayOnce(fmt::format("the host's own accesses are not checked, as {}", obstacle));
    return obstacle == nullptr;
  }

  void sayOnce(const std::string& text) {
    if (options.say) std::exchange(options.say, nullptr)(text);
  }

  void forget(HostRange range) {
    smallCopies.forget(range);
    pages.forget(range);
    history.forget(range);
  }

  void learn() {
    smallCopies.settle();
    pages.compareSnapshots();
    history.learn(order.knownToHost());
    pages.release();
  }

  void complete(const Operation& operation) {
    const OrderedOperationPtr step = stepOf(operation);
    const bool isTask = operation.kind == Operation::Kind::Task;
    if (isTask) deviceWork.erase(&operation);
    if (isTask && dynamic_cast<const emulator::Computation*>(&operation) != nullptr) pages.setLibraryCalls(-1);
    const bool mayHaveWaited = operation.kind == Operation::Kind::HostFunction ||
                               (isTask && dynamic_cast<const emulator::ValueWait*>(&operation) != nullptr);
    if (operation.kind == Operation::Kind::HostFunction && --hostFunctions == 0) behindHostFunctions = {};
    auto entry = watched.extract(step);
    if (!entry && !mayHaveWaited) return;
    auto [uses, ending] = entry ? std::move(entry.mapped()) : Record{};
    if (mayHaveWaited) ending.mayHaveWaitedUntil = stalledAt.value_or(history.tick());
    std::erase_if(uses, [](const Use& use) { return use.allocation->accessible == 0; });
    std::ranges::move(usesBeyondStreams(operation), std::back_inserter(uses));
    pages.end(step, uses);
    if (history.end(step, std::move(uses), ending)) pages.release();
  }

  /// Whether the program has seldom submitted work from this place.
  bool isNew(const Operation& operation) {
    constexpr unsigned kFewVisits = 4;
    unsigned& count = visits[operation.caller.returnAddresses];
    return count < kFewVisits && ++count != 0;
  }

  Collector& collector;
  OperationOrder& order;
  Options options;
  std::atomic<bool> hasHostMemory = false;
  std::atomic<uint64_t> unfinished = 0;
  std::atomic<uint64_t> hostFunctions = 0;  ///< Of those.
  static inline thread_local bool runsHostFunctions = false;
  // The order's lock guards the rest.
  HostHistory history;
  WatchedPages pages{history};
  SmallCopies smallCopies{history};
  std::condition_variable_any completed;
  std::chrono::nanoseconds patience = std::chrono::milliseconds(400);
  std::optional<HostTime> stalledAt;
  HostRange behindHostFunctions;  ///< Spans what was submitted while one was unfinished.
  FreedPages freed;
  Reaches reaches;
  std::map<OrderedOperationPtr, Record> watched;
  std::map<const emulator::Kernel*, bool> signallers;
  std::map<const Operation*, HostTime> deviceWork;
  std::map<decltype(emulator::HostStack::returnAddresses), unsigned> visits;
};

HostRaceDetector::HostRaceDetector(Collector& collector, OperationOrder& order, Options options)
    : state_(std::make_unique<State>(collector, order, std::move(options))) {
  if (state_->options.races) emulator::wantMirrors();
}

HostRaceDetector::~HostRaceDetector() = default;

std::unique_ptr<emulator::LaunchObserver> HostRaceDetector::observe(const emulator::Launch& launch) {
  if (!state_->hasHostMemory) return nullptr;
  const std::scoped_lock lock(state_->order.mutex);
  const auto [entry, isNew] = state_->signallers.try_emplace(&launch.kernel());
  if (isNew) entry->second = canSignal(launch.kernel());
  return entry->second ? observeFlags(launch, state_->order, *signals_, state_->pages) : nullptr;
}

emulator::Subscription HostRaceDetector::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  emulator::Subscription wanted;
  if (maySignal(*site.instruction)) wanted[emulator::Place::Global] = emulator::Subscription::Delivery::Immediate;
  return wanted;
}

void HostRaceDetector::onAllocate(Allocation& allocation) {
  if (!isHostVisible(allocation.kind)) return;
  const std::scoped_lock lock(state_->order.mutex);
  const HostRange range = wholeOf(allocation);
  state_->freed.take(range);
  if (!state_->options.races) return;
  state_->reaches.add(allocation);
  state_->hasHostMemory = true;
}

void HostRaceDetector::onFree(Allocation& allocation) {
  if (!isHostVisible(allocation.kind)) return;
  const std::scoped_lock lock(state_->order.mutex);
  const HostRange range = wholeOf(allocation);
  state_->forget(range);
  state_->reaches.remove(allocation);
  state_->hasHostMemory = state_->reaches.hasHostMemory();
  if (allocation.kind == emulator::MemoryKind::Registered) return;
  forgetGuard(range.pagesAround());
  if (state_->options.frees && allocation.name.empty() && state_->canWatch()) state_->freed.add(allocation);
}

void HostRaceDetector::onSubmit(Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) {
  State& state = *state_;
  if (operation.kind == Operation::Kind::Marker || !state.options.races) return;
  if (state.hasHostMemory) {
    const std::scoped_lock lock(state.order.mutex);
    state.smallCopies.settle();
  }
  ++state.unfinished;
  if (operation.kind == Operation::Kind::HostFunction) ++state.hostFunctions;
  if (auto* call = dynamic_cast<emulator::HostCall*>(&operation)) {
    call->onBegin = [&state, first = std::move(call->onBegin)] {
      State::runsHostFunctions = true;
      first();
      const std::scoped_lock lock(state.order.mutex);
      state.learn();
    };
  }
  const auto* launch = dynamic_cast<const emulator::Launch*>(&operation);
  if (!state.hasHostMemory && operation.kind != Operation::Kind::Copy && operation.kind != Operation::Kind::Task)
    return;
  const Reaches::Pointees pointees = launch != nullptr ? state.reaches.pointeesOf(*launch) : Reaches::Pointees{};
  const std::scoped_lock lock(state.order.mutex);
  const OrderedOperationPtr step = stepOf(operation);
  if (dynamic_cast<emulator::Computation*>(&operation) != nullptr) state.pages.setLibraryCalls(1);
  if (dynamic_cast<emulator::DeviceWork*>(&operation) != nullptr && !step->isFromDevice)
    state.deviceWork[&operation] = state.history.tick();
  std::optional<std::vector<Reach>> reaches = state.reaches.of(operation, pointees, false);
  if (!reaches && state.isNew(operation)) reaches = state.reaches.of(operation, pointees, true);
  if (!state.hasHostMemory && reaches->empty()) return;
  if ((!reaches || !reaches->empty()) && !state.canWatch()) return;
  state.pages.compareSnapshots();
  // What the device submits was in flight from when the host submitted its origin. Of several, the last is assumed.
  HostTime submitted = step->isFromDevice ? 0 : state.history.tick();
  for (const auto& [work, time] : state.deviceWork) submitted = std::max(submitted, time);
  state.history.begin(step, submitted);
  state.watched[step].ending.isUnwatched = launch != nullptr && state.options.leavesLaunchesOut;
  if (!reaches) {
    state.sayOnce("the host's own accesses are not checked beside some launches, which may reach too many allocations");
    return void(state.history.add({{.range = HostRange::everything(), .writes = true}, HostEvent::Source::Unseen}));
  }
  const bool isNew = !reaches->empty() && state.isNew(operation);
  for (const Reach& reach : *reaches) {
    if (state.hostFunctions != 0) state.behindHostFunctions = state.behindHostFunctions.with(reach.range);
    if (operation.kind == Operation::Kind::Copy || operation.kind == Operation::Kind::Fill)
      state.smallCopies.add(step, reach);
  }
  state.pages.begin(step, std::move(*reaches), isNew);
}

void HostRaceDetector::onUses(const OrderedOperationPtr& step, std::span<const Use> uses) {
  const auto entry = state_->watched.find(step);
  if (entry == state_->watched.end()) return;
  auto& [own, ending] = entry->second;
  for (const Use& use : uses) {
    ending.isUnwatched = false;
    if (isHostVisible(use.allocation->kind)) {
      addAsHostSees(use, own);
    } else if (isStrong(use.patch.touch)) {
      ending.pollsDevice = true;
      ending.signalsDevice |= isWrite(use.patch.touch);
    }
  }
}

void HostRaceDetector::onComplete(Operation& operation) {
  State& state = *state_;
  if (operation.kind == Operation::Kind::Marker || !state.options.races) return;
  const std::scoped_lock lock(state.order.mutex);
  state.complete(operation);
  --state.unfinished;
  state.completed.notify_all();
}

void HostRaceDetector::onHostWait(const Operation& /*operation*/) {
  const std::scoped_lock lock(state_->order.mutex);
  if (emulator::isInCudaQuery()) state_->smallCopies.excuse();
  state_->learn();
}

void HostRaceDetector::onExit() {
  const std::scoped_lock lock(state_->order.mutex);
  state_->smallCopies.settle();
  state_->pages.compareSnapshots();
}

}  // namespace cudaemu::analysis
