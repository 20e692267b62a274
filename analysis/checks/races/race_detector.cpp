#include "analysis/checks/races/race_detector.h"

#include <utility>

#include "analysis/checks/races/global_shadow.h"
#include "analysis/checks/races/race_log.h"
#include "analysis/checks/races/screen/screens.h"
#include "analysis/checks/races/shared_checker.h"
#include "analysis/checks/streams/stream_race_detector.h"
#include "analysis/shadow/mappings.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

using emulator::Access;
using emulator::BlockView;
using emulator::Place;
using emulator::Synchronisation;

namespace {

bool isOpen(const emulator::Launch& launch, const KernelFacts& facts) {
  return facts.hasWideOrdering || facts.launchesDependents || launch.config().earlyStart;
}

/// Whether weak stores to shared memory can be told late, as loads are.
bool logsSharedStores(const KernelFacts& facts, const RaceDetector::Options& options) {
  return facts.hasOnlyWeakShared && !facts.usesClusters && !options.immediate;
}

class LaunchRaces : public emulator::LaunchObserver {
 public:
  LaunchRaces(const emulator::Launch& watched, std::shared_ptr<const KernelNotes> kernelNotes, Collector& collector,
              const RaceDetector::Options& chosen, CellPool& pool, bool isSplit, Screens* screens)
      : launch(watched),
        notes(std::move(kernelNotes)),
        options(chosen),
        leavesInputs(isSplit),
        log(launch, notes->traits, collector, options.immediate),
        pool_(pool),
        screens_(screens),
        lifetimeFindings_(collector, options.immediate) {}

  /// An open launch needs a journal, and the swap of a narrow atomic has findings of its own.
  Role roleIn(emulator::Trial& trial) override {
    const bool suits = screens_ != nullptr && !isOpen(launch, notes->facts) && !notes->facts.hasNarrowAtomics;
    return suits && screens_->propose(launch, trial) ? Role::SitsOut : Role::Forbids;
  }

  void onStart() override {
    global.emplace(pool_,
                   options.global ? notes->origins.writableBy(launch) : GlobalShadow::Allocations(std::in_place));
    if (options.streams == nullptr) return;
    const auto hasWritten = [this](const emulator::ValueWait& wait) {
      const auto [allocation, address] = firstMappingOf(wait.allocation, wait.address);
      return global->of(*allocation).footprint.hasWritten(address, wait.size);
    };
    journal = options.streams->startLaunch(launch, isOpen(launch, notes->facts) ? &causality : nullptr, hasWritten);
  }

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override;

  void onEnd() override {
    log.flush();
    lifetimeFindings_.flush();
    if (options.streams == nullptr) return void(takeFootprints());
    options.streams->addLaunch(launch, causality, journal, [this] { return takeFootprints(); });
  }

  ClusterState& stateOf(const emulator::ClusterView& cluster) {
    const std::scoped_lock lock(mutex_);
    ClusterState& state = clusters_.try_emplace(&cluster, launch, lifetimeFindings_).first->second;
    if (options.shared && !state.shadow && hasSharedMemory(launch))
      state.shadow.emplace(launch, logsSharedStores(notes->facts, options) && options.ignoreIrrelevantWrites);
    return state;
  }

  const emulator::Launch& launch;
  const std::shared_ptr<const KernelNotes> notes;
  const RaceDetector::Options& options;
  const bool leavesInputs;  ///< Another tool subscribes to them, where they matter.
  RaceLog log;
  LaunchCausality causality;
  std::shared_ptr<Journal> journal;
  std::optional<GlobalShadow> global;

 private:
  std::vector<Touched> takeFootprints() {
    std::vector<Touched> footprints;
    for (AllocationShadow& shadow : global->all()) {
      if (shadow.hasCells && shadow.hasSkippedReads)
        log.addIncomplete("it wrote to memory that none of its stores' pointers pointed to");
      footprints.push_back(shadow.footprint.take());
    }
    return footprints;
  }

  CellPool& pool_;
  Screens* screens_;
  LaunchFindings lifetimeFindings_;
  std::mutex mutex_;
  std::map<const emulator::ClusterView*, ClusterState> clusters_;
};

class BlockRaces : public emulator::BlockObserver {
 public:
  explicit BlockRaces(LaunchRaces& launch)
      : launch_(launch),
        facts_(launch.notes->facts),
        causality_(facts_, launch.launch, launch.causality),
        checker_(facts_, causality_, launch.log),
        global_(*launch.global, causality_, checker_, launch.log,
                {launch.options.global, launch.options.streams != nullptr, launch.causality,
                 launch.journal ? &launch.journal->addPage(launch.causality) : nullptr}),
        shared_(launch.launch, facts_, causality_, checker_, launch.log) {}

  void onStart(const BlockView& block) override {
    if (cluster_ == nullptr) cluster_ = &launch_.stateOf(block.cluster);
    shared_.start(block, *cluster_);
  }

  void onEnd(const BlockView& /*block*/) override { shared_.end(); }

  void onAccesses(const BlockView& /*block*/, std::span<const Access> log, bool closesInterval) override {
    checkGlobalLoads(log);
    loadsChecked_ = 0;
    if (!cluster_->shadow || (closesInterval && shared_.passesAtOnce(log))) return;
    const bool putsOff = shared_.hasPutOff() || (!closesInterval && logsSharedStores(facts_, launch_.options) &&
                                                 launch_.launch.supervisor() == nullptr);
    for (const Access& access : log) {
      if (access.place == Place::Shared && isLogged(access)) putsOff ? shared_.putOff(access) : shared_.check(access);
    }
    if (closesInterval) shared_.closeInterval();
  }

  void beforeAccess(const emulator::WarpView& warp, const Access& access) override {
    if (shared_.hasPutOff() && access.site->isStrong()) shared_.catchUp();
    if (access.place != Place::Global) return shared_.check(access);
    // A load that is not coherent may come before its own thread's store, but not after it.
    if (facts_.hasNonCoherentLoads) checkGlobalLoads(warp.block.pendingLog());
    if (const Access used = usedPartOf(access); used.lanes != 0) global_.checkAndLock(used);
  }

  void afterAccess(const emulator::WarpView& /*warp*/, const Access& /*access*/) override { global_.unlock(); }

  void onSynchronise(const BlockView& /*block*/, const Synchronisation& event) override {
    shared_.synchronise(event);
    if (event.kind != Synchronisation::Kind::TensorMapRead) return;
    if (const emulator::Allocation* memory = launch_.launch.device().machine.memory.holding(event.address))
      global_.checkTensorMap(tensorMapReadOf(event, *memory));
  }

 private:
  /// The log holds what other tools asked for too.
  bool isLogged(const Access& access) {
    if (watcher_ == 0) {
      const auto observers = launch_.launch.observers();
      watcher_ = 1U << (std::ranges::find(observers, &launch_, &std::unique_ptr<emulator::LaunchObserver>::get) -
                        observers.begin());
    }
    return (access.site->logged[static_cast<size_t>(access.place)] & watcher_) != 0;
  }

  bool isInput(const Access& access) const {
    return launch_.leavesInputs && launch_.notes->isWeakInput(access.site->id);
  }

  Access usedPartOf(Access access) const {
    access.lanes &= launch_.notes->usedLoads.lanesOf(access.site->id, access.warp);
    return access;
  }

  void checkGlobalLoads(std::span<const Access> log) {
    for (const Access& access : log.subspan(std::exchange(loadsChecked_, log.size()))) {
      if (access.place != Place::Global || !(isLogged(access) || isInput(access))) continue;
      if (!launch_.notes->usedLoads.leavesOutAny()) {
        global_.checkLogged(access);
      } else if (const Access used = usedPartOf(access); used.lanes != 0) {
        global_.checkLogged(used);
      }
    }
  }

  LaunchRaces& launch_;
  const KernelFacts& facts_;
  Causality causality_;
  CellChecker checker_;
  GlobalChecker global_;
  SharedChecker shared_;
  ClusterState* cluster_ = nullptr;
  size_t loadsChecked_ = 0;  ///< How much of the block's log has been searched for global loads.
  unsigned watcher_ = 0;
};

std::unique_ptr<emulator::BlockObserver> LaunchRaces::observeBlocks() { return std::make_unique<BlockRaces>(*this); }

/// It only makes its tool's subscription count. The race detector's observer takes the accesses.
class InputObserver : public emulator::LaunchObserver {
 public:
  explicit InputObserver(Screens* screens) : screens_(screens) {}

  Role roleIn(emulator::Trial& trial) override {
    if (screens_ != nullptr) screens_->proposeInputs(trial);
    return Role::SitsOut;
  }

 private:
  Screens* screens_;
};

}  // namespace

class RaceDetector::InputWatcher : public emulator::Tool {
 public:
  explicit InputWatcher(RaceDetector& detector) : detector_(detector) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override {
    return detector_.leavesInputs_ && !skips(launch) ? std::make_unique<InputObserver>(detector_.screens_.get())
                                                     : nullptr;
  }

  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override {
    emulator::Subscription wanted;
    if (detector_.notesOn(kernel)->isWeakInput(site.id))
      wanted[Place::Global] = emulator::Subscription::Delivery::Logged;
    return wanted;
  }

 private:
  /// A kernel that has had fewer threads in all, and has smaller inputs, would gain little.
  static constexpr uint64_t kFewestThreads = 1 << 14;
  static constexpr uint64_t kFewestBytes = 1 << 20;

  bool skips(const emulator::Launch& launch) const {
    StreamRaceDetector* streams = detector_.options_.streams;
    const emulator::LaunchConfig& config = launch.config();
    const auto notes = detector_.notesOn(launch.kernel());
    if (streams != nullptr && detector_.meetsOtherWork(launch, notes->facts)) return false;
    const PointerOrigins::Allocations inputs = notes->origins.inputsOf(launch);
    if (!inputs) return false;
    uint64_t bytes = 0;
    for (const emulator::Allocation* input : *inputs) bytes += input->size;
    const uint64_t threads = notes->threads += std::min(config.grid.volume(), kFewestThreads) * config.block.volume();
    if (streams != nullptr && threads < kFewestThreads && bytes < kFewestBytes) return false;
    const auto isHosts = [](const emulator::Allocation* input) { return isHostVisible(input->kind); };
    if (streams != nullptr && std::ranges::any_of(*inputs, isHosts)) return false;
    if (streams != nullptr) streams->expectUnwatchedReads(*inputs);
    return true;
  }

  RaceDetector& detector_;
};

std::unique_ptr<emulator::Tool> RaceDetector::splitOffInputs(const std::atomic<bool>& hasConcurrency) {
  leavesInputs_ = !options_.immediate && (options_.global || options_.streams != nullptr);
  hasConcurrency_ = &hasConcurrency;
  return std::make_unique<InputWatcher>(*this);
}

bool RaceDetector::meetsOtherWork(const emulator::Launch& launch, const KernelFacts& facts) const {
  return hasConcurrency_ == nullptr || *hasConcurrency_ || facts.launchesDependents || launch.config().earlyStart;
}

RaceDetector::RaceDetector(Collector& collector, Options options)
    : collector_(collector), options_(std::move(options)), pool_(std::make_unique<CellPool>()) {
  if (options_.screens && !options_.immediate) screens_ = std::make_unique<Screens>(collector, options_, *this);
}

RaceDetector::~RaceDetector() = default;

std::shared_ptr<const KernelNotes> RaceDetector::notesOn(const emulator::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const KernelNotes>& notes = notes_[&kernel];
  if (!notes || notes->image.expired()) notes = std::make_shared<const KernelNotes>(kernel);
  return notes;
}

bool RaceDetector::leavesToInputWatcher(const KernelNotes& notes, const emulator::Site& site) const {
  return leavesInputs_ && notes.isWeakInput(site.id);
}

void RaceDetector::onAllocate(emulator::Allocation& allocation) {
  if (screens_) screens_->onAllocate(allocation);
}

std::unique_ptr<emulator::LaunchObserver> RaceDetector::observe(const emulator::Launch& launch) {
  auto races = std::make_unique<LaunchRaces>(launch, notesOn(launch.kernel()), collector_, options_, *pool_,
                                             leavesInputs_, screens_.get());
  races->causality.meetsOtherWork = meetsOtherWork(launch, races->notes->facts);
  if (options_.streams != nullptr && isOpen(launch, races->notes->facts)) options_.streams->expectOpenLaunch();
  return races;
}

emulator::Subscription RaceDetector::subscribe(const emulator::Kernel& kernel, const emulator::Site& site) {
  using Delivery = emulator::Subscription::Delivery;
  const ptx::Instruction& instruction = *site.instruction;
  const Reaching reaching(instruction);
  emulator::Subscription wanted{.synchronisation = reaching.synchronises};
  if (!instruction.hasEffect(ptx::kReads | ptx::kWrites)) return wanted;

  const auto notes = notesOn(kernel);
  const bool isWeak = !wanted.synchronisation && !site.isStrong() && !options_.immediate;
  const bool isWeakLoad = isWeak && !instruction.hasEffect(ptx::kWrites);
  const bool orders = notes->facts.releases && site.isStrong();
  if ((reaching.global || (reaching.constant && options_.streams != nullptr)) &&
      (options_.global || options_.streams != nullptr || orders) && !leavesToInputWatcher(*notes, site))
    wanted[Place::Global] = isWeakLoad ? Delivery::Logged : Delivery::Immediate;
  if (reaching.shared && (options_.shared || orders) && !notes->facts.isHarmlessInShared[site.id]) {
    const bool isLogged = isWeakLoad || (isWeak && logsSharedStores(notes->facts, options_));
    wanted[Place::Shared] = isLogged ? Delivery::Logged : Delivery::Immediate;
  }
  wanted.values = options_.ignoreIrrelevantWrites && instruction.hasEffect(ptx::kWrites) && !site.isStrong() &&
                  wanted.accesses != emulator::Subscription{}.accesses;
  return wanted;
}

}  // namespace cudaemu::analysis
