#include "analysis/checks/races/race_detector.h"

#include <utility>

#include "analysis/checks/races/backlog.h"
#include "analysis/checks/races/global_shadow.h"
#include "analysis/checks/races/lifetimes.h"
#include "analysis/checks/races/pointer_origins.h"
#include "analysis/checks/races/race_log.h"
#include "analysis/checks/races/shared_shadow.h"
#include "analysis/checks/streams/stream_race_detector.h"
#include "analysis/shadow/mappings.h"
#include "analysis/shadow/strong_reads.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

using emulator::Access;
using emulator::BlockView;
using emulator::Place;
using emulator::Synchronisation;

struct RaceDetector::KernelNotes {
  KernelNotes(const emulator::Kernel& kernel, const Options& options)
      : image(kernel.image().weak_from_this()),
        facts(kernel, hasKnownBlockOrder(kernel)),
        origins(kernel),
        logsSharedStores(facts.hasOnlyWeakShared && !facts.usesClusters && !options.immediate) {
    for (const emulator::Routine& routine : kernel.routines())
      std::ranges::copy(traitsOf(routine), std::back_inserter(traits));
  }

  bool isWeakInput(const emulator::Site& site) const {
    return origins.readsInput(site.id) && !traits[site.id].isStrong;
  }

  std::weak_ptr<emulator::Image> image;  ///< Once it is gone, another kernel may have the same address.
  KernelFacts facts;
  PointerOrigins origins;
  bool logsSharedStores;
  std::vector<Traits> traits;  ///< By site.
};

namespace {

bool isOpen(const emulator::Launch& launch, const KernelFacts& facts) {
  return facts.hasWideOrdering || facts.launchesDependents || launch.config().earlyStart;
}

struct ClusterState {
  ClusterState(const emulator::Launch& launch, LaunchFindings& findings) : lifetimes(launch, findings) {}

  ClusterCausality causality;
  Lifetimes lifetimes;
  std::optional<SharedShadow> shadow;
};

class LaunchRaces : public emulator::LaunchObserver {
 public:
  LaunchRaces(const emulator::Launch& watched, std::shared_ptr<const RaceDetector::KernelNotes> kernelNotes,
              Collector& collector, const RaceDetector::Options& chosen, CellPool& pool, bool isSplit)
      : launch(watched),
        notes(std::move(kernelNotes)),
        options(chosen),
        leavesInputs(isSplit),
        log(launch, notes->traits, collector, options.immediate),
        pool_(pool),
        lifetimeFindings_(collector, options.immediate) {}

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
    const emulator::SharedLayout& layout = launch.kernel().shared();
    const bool hasShared = layout.staticBytes() + launch.config().dynamicSharedBytes != 0 || layout.usesReserved();
    if (options.shared && !state.shadow && hasShared)
      state.shadow.emplace(launch, notes->logsSharedStores && options.ignoreIrrelevantWrites);
    return state;
  }

  const emulator::Launch& launch;
  const std::shared_ptr<const RaceDetector::KernelNotes> notes;
  const RaceDetector::Options& options;
  const bool leavesInputs;  ///< Another tool subscribes to them, where they matter.
  RaceLog log;
  LaunchCausality causality;
  std::shared_ptr<Journal> journal;
  std::optional<GlobalShadow> global;

 private:
  std::vector<Footprint> takeFootprints() {
    std::vector<Footprint> footprints;
    for (AllocationShadow& shadow : global->all()) {
      if (shadow.hasCells && shadow.hasSkippedReads)
        log.addIncomplete("it wrote to memory that none of its stores' pointers pointed to");
      footprints.push_back(std::move(shadow.footprint));
    }
    return footprints;
  }

  CellPool& pool_;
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
        barriersEndAll_(!facts_.usesClusters && !facts_.isAsynchronous && launch.launch.config().cluster.volume() == 1),
        hasPeers_(launch.launch.config().cluster.volume() > 1) {}

  void onStart(const BlockView& block) override {
    if (cluster_ == nullptr) cluster_ = &launch_.stateOf(block.cluster);
    if (block.rank == 0) {
      cluster_->causality.clear();
      cluster_->lifetimes.start();
      if (cluster_->shadow) cluster_->shadow->start();
    }
    causality_.start(block, cluster_->causality);
  }

  void onEnd(const BlockView& block) override {
    // A block of a launch that has failed did not choose when to end.
    if (hasPeers_ && block.liveWarps() == 0 && !launch_.launch.mustStop()) cluster_->lifetimes.end(causality_);
    causality_.end();
    checker_.flush();
  }

  void onAccesses(const BlockView& block, std::span<const Access> log, bool closesInterval) override {
    checkGlobalLoads(log);
    loadsChecked_ = 0;
    if (!cluster_->shadow) return;
    const bool mayScreen = barriersEndAll_ && !isIntervalStarted_;
    const bool defers =
        mayScreen && !closesInterval && launch_.notes->logsSharedStores && launch_.launch.supervisor() == nullptr;
    if (defers || !backlog_.accesses().empty()) {
      for (const Access& access : log) {
        if (access.place == Place::Shared && isLogged(access)) backlog_.append(access);
      }
      if (defers && !backlog_.isFull()) return;
      log = backlog_.accesses();
    }
    if (!(mayScreen && closesInterval && cluster_->shadow->screen(log))) checkShared(block, log);
    backlog_.clear();
    if (closesInterval && barriersEndAll_ && std::exchange(isIntervalStarted_, false)) cluster_->shadow->forget();
  }

  void beforeAccess(const emulator::WarpView& warp, const Access& access) override {
    if (!backlog_.accesses().empty() && access.site->isStrong()) catchUp(warp.block);
    if (access.place == Place::Global) {
      // A load that is not coherent may come before its own thread's store, but not after it.
      if (facts_.hasNonCoherentLoads) checkGlobalLoads(warp.block.pendingLog());
      return global_.checkAndLock(access);
    }
    if (cluster_->shadow) return checkShared(warp.block, access);
    causality_.access(access);
  }

  void afterAccess(const emulator::WarpView& /*warp*/, const Access& /*access*/) override { global_.unlock(); }

  void onSynchronise(const BlockView& block, const Synchronisation& event) override {
    catchUp(block);
    if (event.site != nullptr && cluster_->shadow && usesMbarrier(event)) checkMbarrier(block, event);
    causality_.synchronise(event);
    if (event.kind != Synchronisation::Kind::TensorMapRead) return;
    if (const emulator::Allocation* memory = launch_.launch.device().machine.memory.holding(event.address))
      global_.checkTensorMap(event, *memory);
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

  bool isInput(const Access& access) const { return launch_.leavesInputs && launch_.notes->isWeakInput(*access.site); }

  void checkGlobalLoads(std::span<const Access> log) {
    for (const Access& access : log.subspan(std::exchange(loadsChecked_, log.size()))) {
      if (access.place == Place::Global && (isLogged(access) || isInput(access))) global_.checkLogged(access);
    }
  }

  void checkShared(const BlockView& block, const Access& access) {
    isIntervalStarted_ = true;
    const Stamp stamp = causality_.access(access);
    if (hasPeers_) checkOwner(block, access, stamp);
    cluster_->shadow->check(block, access, checker_.recordOf(access, stamp), checker_);
  }

  void checkOwner(const BlockView& block, const Access& access, const Stamp& stamp) {
    const Traits traits = launch_.log.traitsOf(*access.site);
    const uint64_t address = access.address(emulator::firstLane(access.lanes));
    if (causality_.ownerOf(address) == stamp.block) {
      if (traits.purpose == Purpose::Poll) cluster_->lifetimes.poll(stamp.block);
      return;
    }
    const DevicePoint point{access.site, access.path, block.index(),
                            access.warp * emulator::kWarpSize + emulator::firstLane(access.lanes)};
    const bool isStrongWrite = access.site->isStrong() && access.kind != emulator::AccessKind::Load;
    cluster_->lifetimes.reach(causality_, {address, stamp, access.lanes, point, isStrongWrite});
  }

  static bool usesMbarrier(const Synchronisation& event) {
    return event.kind >= Synchronisation::Kind::MbarrierInit && event.kind <= Synchronisation::Kind::MbarrierWait &&
           event.kind != Synchronisation::Kind::MbarrierRelease;  // Its store stands for it.
  }

  void checkMbarrier(const BlockView& block, const Synchronisation& event) {
    const unsigned warp = event.warp->index;
    const DevicePoint point{event.site, event.warp->frame().path, block.index(),
                            warp * emulator::kWarpSize + emulator::firstLane(event.lanes)};
    const Lifetimes::Use use{event.barrier, causality_.now(warp), event.lanes, point};
    if (causality_.ownerOf(event.barrier) != use.stamp.block) cluster_->lifetimes.reach(causality_, use);
    event.kind == Synchronisation::Kind::MbarrierInit ? cluster_->lifetimes.initialiseMbarrier(causality_, use)
                                                      : cluster_->lifetimes.useMbarrier(causality_, use);
  }

  void checkShared(const BlockView& block, std::span<const Access> accesses) {
    for (const Access& access : accesses) {
      if (access.place == Place::Shared && isLogged(access)) checkShared(block, access);
    }
  }

  /// What was put off must be checked before the order among threads changes.
  void catchUp(const BlockView& block) {
    checkShared(block, backlog_.accesses());
    backlog_.clear();
  }

  LaunchRaces& launch_;
  const KernelFacts& facts_;
  Causality causality_;
  CellChecker checker_;
  GlobalChecker global_;
  Backlog backlog_;
  ClusterState* cluster_ = nullptr;
  const bool barriersEndAll_;  ///< No shared access can race with one on the other side of a barrier.
  const bool hasPeers_;
  bool isIntervalStarted_ = false;
  size_t loadsChecked_ = 0;  ///< How much of the block's log has been searched for global loads.
  unsigned watcher_ = 0;
};

std::unique_ptr<emulator::BlockObserver> LaunchRaces::observeBlocks() { return std::make_unique<BlockRaces>(*this); }

bool synchronises(const ptx::Instruction& instruction) {
  const ptx::Opcode opcode = instruction.opcode();
  const ptx::Family family = ptx::factsOf(opcode).family;
  // What a barrier that waits orders is known when it opens.
  if (opcode == ptx::Opcode::BarSync || opcode == ptx::Opcode::BarRed) return false;
  return family == ptx::Family::Synchronise || instruction.mnemonic->semantics.group != ptx::AsyncGroup::None;
}

}  // namespace

class RaceDetector::InputWatcher : public emulator::Tool {
 public:
  explicit InputWatcher(RaceDetector& detector) : detector_(detector) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override {
    return detector_.leavesInputs_ && !skips(launch) ? std::make_unique<emulator::LaunchObserver>() : nullptr;
  }

  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override {
    emulator::Subscription wanted;
    if (detector_.notesOn(kernel)->isWeakInput(site)) wanted[Place::Global] = emulator::Subscription::Delivery::Logged;
    return wanted;
  }

 private:
  /// Smaller launches would gain little.
  static constexpr uint64_t kFewestThreads = 1 << 14;

  bool skips(const emulator::Launch& launch) const {
    StreamRaceDetector* streams = detector_.options_.streams;
    const emulator::LaunchConfig& config = launch.config();
    const auto notes = detector_.notesOn(launch.kernel());
    if (streams != nullptr && (detector_.meetsOtherWork(launch, notes->facts) ||
                               config.grid.volume() < kFewestThreads / config.block.volume()))
      return false;
    const PointerOrigins& origins = notes->origins;
    const PointerOrigins::Allocations inputs = origins.inputsOf(launch);
    const PointerOrigins::Allocations outputs = origins.writableBy(launch);
    if (!inputs || !outputs || std::ranges::find_first_of(*inputs, *outputs) != inputs->end()) return false;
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
    : collector_(collector), options_(options), pool_(std::make_unique<CellPool>()) {}

RaceDetector::~RaceDetector() = default;

std::shared_ptr<const RaceDetector::KernelNotes> RaceDetector::notesOn(const emulator::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const KernelNotes>& notes = notes_[&kernel];
  if (!notes || notes->image.expired()) notes = std::make_shared<const KernelNotes>(kernel, options_);
  return notes;
}

std::unique_ptr<emulator::LaunchObserver> RaceDetector::observe(const emulator::Launch& launch) {
  auto races =
      std::make_unique<LaunchRaces>(launch, notesOn(launch.kernel()), collector_, options_, *pool_, leavesInputs_);
  races->causality.meetsOtherWork = meetsOtherWork(launch, races->notes->facts);
  if (options_.streams != nullptr && isOpen(launch, races->notes->facts)) options_.streams->expectOpenLaunch();
  return races;
}

emulator::Subscription RaceDetector::subscribe(const emulator::Kernel& kernel, const emulator::Site& site) {
  using Delivery = emulator::Subscription::Delivery;
  using ptx::Space;
  const ptx::Instruction& instruction = *site.instruction;
  emulator::Subscription wanted{.synchronisation = synchronises(instruction)};
  if (!instruction.hasEffect(ptx::kReads | ptx::kWrites)) return wanted;

  const auto notes = notesOn(kernel);
  const bool isPlain = ptx::factsOf(instruction.opcode()).family == ptx::Family::Memory;
  const Space space = isPlain ? site.mnemonic().space() : Space::Generic;
  const bool isWeak = !wanted.synchronisation && !site.isStrong() && !options_.immediate;
  const bool isWeakLoad = isWeak && !instruction.hasEffect(ptx::kWrites);
  const bool orders = notes->facts.releases && site.isStrong();
  // Only other operations can write constant memory.
  if ((space == Space::Global || space == Space::Generic || (space == Space::Const && options_.streams != nullptr)) &&
      (options_.global || options_.streams != nullptr || orders) && !(leavesInputs_ && notes->isWeakInput(site)))
    wanted[Place::Global] = isWeakLoad ? Delivery::Logged : Delivery::Immediate;
  if ((space == Space::Shared || space == Space::SharedCluster || space == Space::Generic) &&
      (options_.shared || orders) && !notes->facts.isHarmlessInShared[site.id])
    wanted[Place::Shared] = isWeakLoad || (isWeak && notes->logsSharedStores) ? Delivery::Logged : Delivery::Immediate;
  wanted.values = options_.ignoreIrrelevantWrites && instruction.hasEffect(ptx::kWrites) && !site.isStrong() &&
                  wanted.accesses != emulator::Subscription{}.accesses;
  return wanted;
}

}  // namespace cudaemu::analysis
