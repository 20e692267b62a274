#include "analysis/debugger/control/control.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "analysis/common/names.h"
#include "analysis/debugger/control/block_census.h"
#include "analysis/debugger/control/step.h"
#include "analysis/debugger/control/triggers.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/findings/text.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/tool.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::BlockView;
using emulator::Dim3;
using emulator::hasLane;
using emulator::kWarpSize;
using emulator::Site;
using emulator::WarpView;
using Verdict = emulator::BlockObserver::Verdict;

bool canRun(const WarpView& warp) { return warp.status() == WarpView::Status::Ready || warp.isHeld(); }

class LaunchControl final : public Control, emulator::Supervisor {
 public:
  LaunchControl(Shared& shared, const emulator::Launch& launch, KernelNotes& notes, bool isHostStep)
      : shared_(shared),
        session_(shared.session),
        launch_(launch),
        notes_(notes),
        isHostStep_(isHostStep),
        triggers_(shared, launch, notes),
        census_(launch, [this](const BlockView& block) { onBlockEnd(block); }) {
    shared_.running.insert(&launch);
  }
  ~LaunchControl() override {
    const std::scoped_lock lock(shared_.mutex);
    shared_.running.erase(&launch_);
    shared_.launchEnded.notify_all();
  }

  emulator::Supervisor* supervisor() override { return this; }
  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return census_.observeBlocks(); }

  /// Whoever stops in a kernel expects its blocks and warps in order.
  Interest interest() const override {
    const std::scoped_lock lock(shared_.mutex);
    const bool stops =
        !session_.requests.breakpoints.empty() || session_.requests.stopsAtNextKernel || notes_.isAttached;
    return stops ? Interest::FirstBlocks : Interest::AllBlocks;
  }

  void onStart() override {
    const std::scoped_lock lock(shared_.mutex);
    stopsSoon_ = std::exchange(session_.requests.stopsAtNextKernel, false) || notes_.isAttached;
    refresh();
  }

  void onEnd() override {
    const std::scoped_lock lock(shared_.mutex);
    shared_.stepping = nullptr;
    const bool isAwaited = (step_ || stopsSoon_) && !isHostStep_ && !shared_.isDetached();
    if (!isAwaited && shared_.unseen.empty()) return;
    Stop stop = makeStop(nullptr, nullptr);
    stop.blocks.clear();
    showFindings(stop, false);
    session_.say(fmt::format("[{}() has finished]", functionName(launch_.kernel().name())));
    converse(stop);
  }

  void onFault(const WarpView& warp, const emulator::Fault& fault) override {
    const bool isBetweenTurns = fault.kind == emulator::FaultKind::Deadlock;
    stopInFastBlock(warp, isBetweenTurns ? nullptr : fault.site);
  }
  void onUndefinedUse(const WarpView& warp, const emulator::UndefinedUse& use) override {
    stopInFastBlock(warp, use.site);
  }

  void stopAtFinding() override {
    Stop stop = makeStop(warp_, site_);
    showFindings(stop, true);
    converse(stop);
    reconsider(*warp_, *site_);
  }

  bool isSerial() const override { return isSerial_ || isCalled(); }

  bool wantsSteps(const BlockView& block) override {
    if (shared_.stepping.load(std::memory_order_relaxed) != nullptr) shared_.stepping = nullptr;
    if (!isSerial()) return false;
    if (isCalled() || isBusy_ || notes_.stepsLeft != 0) return true;
    return triggers_.mayBreakIn(block);
  }

  Verdict onStep(WarpView& warp, const Site& site) override {
    if (launch_.workers() > 1) return Verdict::Yield;
    if (notes_.stepsLeft != 0 && --notes_.stepsLeft == 0) {
      const std::scoped_lock lock(shared_.mutex);
      refresh();
      warp.block.consultSupervisor();
    }
    if ((isBusy_ || isCalled() || triggers_.isMarked(site) || !shown_.empty()) && examine(warp, site) == Verdict::Yield)
      return Verdict::Yield;
    enter(warp, site);
    return Verdict::Proceed;
  }

 private:
  bool isCalled() const {
    return shared_.hasUnseen.load(std::memory_order_relaxed) || shared_.isInterrupted.load(std::memory_order_relaxed);
  }

  void enter(WarpView& warp, const Site& site) {
    warp_ = &warp;
    site_ = &site;
    shared_.stepping.store(warp.block.isSupervised() ? this : nullptr, std::memory_order_relaxed);
  }

  void refresh() {
    if (shared_.isDetached()) {
      session_.requests.breakpoints.clear();
      notes_.stepsLeft = 0;
      stopsSoon_ = false;
    }
    triggers_.refresh();
    isBusy_ = step_ || stopsSoon_ || triggers_.isWatching();
    isSerial_ = isBusy_ || triggers_.hasBreakpoints() || notes_.stepsLeft != 0 || notes_.dependsOnOrder ||
                launch_.program().polls;
  }

  /// After a stop within an instruction.
  void reconsider(WarpView& warp, const Site& site) {
    warp.block.consultSupervisor();
    enter(warp, site);
  }

  void onBlockEnd(const BlockView& block) {
    if (!shared_.hasProgressed.load(std::memory_order_relaxed)) shared_.hasProgressed = true;
    if (!block.isSupervised()) return;
    const std::scoped_lock lock(shared_.mutex);
    shared_.stepping = nullptr;
    std::erase_if(shown_, [&](const WarpView* warp) { return &warp->block == &block; });
    if (triggers_.endBlock(block)) refresh();
  }

  Stop makeStop(const WarpView* running, const Site* site) {
    Stop stop{launch_, shared_.mapOf(launch_.kernel(), notes_), session_.types, census_.liveBlocks()};
    stop.hasStarted = [this](Dim3 index) { return census_.hasStarted(index); };
    stop.blocksStarted = census_.started();
    stop.running = running;
    stop.site = site;
    if (running == nullptr || running->alive() == 0) return stop;
    const bool isActive = site != nullptr && (running->active & running->alive()) != 0;
    stop.focusOn(const_cast<WarpView&>(*running),
                 emulator::firstLane(running->alive() & (isActive ? running->active : emulator::kAllLanes)));
    return stop;
  }

  /// The interpreter meets faults and undefined values at the instruction itself, even in a block that is not stepped.
  void stopInFastBlock(const WarpView& warp, const Site* site) {
    if (!shared_.hasUnseen || warp.block.isInOtherEngine() || isClaimed_.exchange(true)) return;
    // The others start stepping now, and so leave. After a deadlock they wait for a lock instead.
    for (int patience = 2000; launch_.workers() > 1 && patience > 0; --patience)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    const std::scoped_lock lock(shared_.mutex);
    Stop stop = makeStop(&warp, site);
    showFindings(stop, std::ranges::none_of(shared_.unseen, &Finding::isRace));
    converse(stop);
    if (site != nullptr && !stop.isFatal) reconsider(const_cast<WarpView&>(warp), *site);
    isClaimed_ = false;
  }

  void showFindings(Stop& stop, bool isAtAccess) {
    flushProgram();
    const std::vector<Finding> findings = std::exchange(shared_.unseen, {});
    for (const Finding& finding : findings) {
      shared_.show(finding);
      stop.isFatal |= isFatal(finding);
    }
    if (findings.empty()) return;
    // The guilty thread is the one that is running, if the finding names that.
    WarpView* guilty = nullptr;
    for (const FindingSite& site : findings.back().sites) {
      if (!site.block || !site.thread || (guilty != nullptr && guilty == stop.running)) continue;
      const uint64_t thread = launch_.config().block.linear({(*site.thread)[0], (*site.thread)[1], (*site.thread)[2]});
      WarpView* warp = stop.warpOf({(*site.block)[0], (*site.block)[1], (*site.block)[2]}, thread);
      if (warp != nullptr && (guilty == nullptr || warp == stop.running))
        stop.focusOn(*(guilty = warp), thread % kWarpSize);
    }
    if (!isAtAccess) {
      apologise("it is past that access", "stop at the access");
    } else if (launch_.program().isPacked && stop.map.symbols.module().isDebugBuild()) {
      apologise("only the variables that it still needs have values", "keep them all");
    }
    session_.announce(stop, "Stopped in ");
  }

  void apologise(std::string_view loss, std::string_view aim) {
    session_.requests.steppedKernels.push_back(launch_.kernel().name());
    notes_.isStepped = true;
    notes_.stepsLeft = UINT64_MAX;
    session_.say(fmt::format("[The kernel ran at full speed, so {}. To {}, {}]", loss, aim,
                             session_.hasLauncher() ? "use run again" : "set trace.debugger.alwaysAttach"));
  }

  static bool isFatal(const Finding& finding) {
    constexpr std::array kFatal{"invalid-address", "misaligned", "stack-overflow", "assert", "deadlock"};
    return std::ranges::count(kFatal, finding.kind) != 0;
  }

  void flushProgram() const {
    std::fflush(stdout);
    launch_.device().flushPrinted();
  }

  void converse(Stop& stop) {
    const Resume resume = shared_.converse(&stop);
    shared_.hasUnseen = false;
    proceed(stop, resume);
  }

  void proceed(const Stop& stop, const Resume& resume) {
    shared_.hasProgressed = true;
    step_.reset();
    stopsSoon_ = false;
    if (resume.kind != Resume::Kind::Continue && stop.warp == nullptr) {
      session_.requests.stopsAtNextKernel = true;
    } else if (resume.kind != Resume::Kind::Continue) {
      step_.emplace(resume, stop);
    }
    refresh();
    if (stop.warp != nullptr) triggers_.rereadWatches(stop);
  }

  /// While a thread is stepped the others stand still, unless it waits for them.
  bool holds(WarpView& warp) {
    if (!step_) return false;
    const BlockView* home = warp.block.index() == step_->block ? &warp.block : census_.find(step_->block);
    if (home == nullptr && census_.hasStarted(step_->block)) return false;
    if (home != nullptr && &home->cluster == &warp.block.cluster) {
      const WarpView& followed = home->warps()[step_->thread / kWarpSize];
      if (&followed == &warp || !hasLane(home->liveWarps(), followed.index) || !canRun(followed)) return false;
      warp.block.cluster.noteProgress();
      return true;
    }
    if (home != nullptr && std::ranges::none_of(home->warps(), [&](const WarpView& each) {
          return hasLane(home->liveWarps(), each.index) && canRun(each);
        }))
      return false;
    const Dim3 shape = launch_.config().cluster;
    warp.launch().runNext(
        launch_.clusterGrid().linear({step_->block.x / shape.x, step_->block.y / shape.y, step_->block.z / shape.z}));
    return true;
  }

  void dropExitedThread() {
    if (!step_ || !census_.hasStarted(step_->block)) return;
    const BlockView* home = census_.find(step_->block);
    const unsigned warp = step_->thread / kWarpSize;
    if (home != nullptr && hasLane(home->liveWarps(), warp) &&
        hasLane(home->warps()[warp].alive(), step_->thread % kWarpSize))
      return;
    session_.say(fmt::format("[Block {}, thread {} has exited]", toText(step_->block),
                             toText(launch_.config().block.locate(step_->thread))));
    step_.reset();
    stopsSoon_ = true;
  }

  Verdict examine(WarpView& warp, const Site& site) {
    const std::scoped_lock lock(shared_.mutex);
    dropExitedThread();
    const std::optional<Hit> change = triggers_.checkWatches(warp, site);
    if (!change && holds(warp)) return Verdict::Yield;
    const bool wasShown = shown_.erase(&warp) != 0;
    const bool hasStopped = change ? stopAt(warp, site, *change) : stopsHere(warp, site, wasShown);
    if (hasStopped) warp.block.consultSupervisor();
    if (hasStopped && holds(warp)) {
      shown_.insert(&warp);
      return Verdict::Yield;
    }
    triggers_.noteExecution(warp, site);
    return Verdict::Proceed;
  }

  bool stopsHere(WarpView& warp, const Site& site, bool wasShown) {
    if (shared_.hasUnseen) {
      Stop stop = makeStop(&warp, &site);
      showFindings(stop, false);
      converse(stop);
      return true;
    }
    const unsigned first = emulator::firstLane(warp.active);
    if (shared_.isInterrupted) return stopAt(warp, site, {first, std::nullopt, "Interrupted in ", "\n"});
    if (step_) return follow(warp, site, wasShown);
    if (wasShown) return false;
    if (const std::optional<Hit> hit = triggers_.checkBreakpoints(warp, site, warp.active, false))
      return stopAt(warp, site, *hit);
    if (!stopsSoon_) return false;
    const Thread thread(shared_.mapOf(launch_.kernel(), notes_), session_.types, warp, first, &site);
    const Level& inner = thread.stack.back();
    const auto called = std::ranges::find(thread.stack, inner.frame, &Level::frame);
    if (!inner.map->isStatement(inner.position) || (called->place->isSystem && called != thread.stack.begin()))
      return false;
    return stopAt(warp, site, {first, static_cast<size_t>(thread.stack.end() - called - 1), "Stopped in "});
  }

  /// Other threads pass the breakpoints that have been hit before, or a step over a barrier would end in another warp.
  bool follow(WarpView& warp, const Site& site, bool wasShown) {
    const unsigned lane = step_->thread % kWarpSize;
    const bool isFollowed =
        warp.index == step_->thread / kWarpSize && warp.block.index() == step_->block && hasLane(warp.active, lane);
    if (isFollowed ? step_->isStillAtStart() : wasShown) return false;
    if (step_->kind != Resume::Kind::Fetch) {
      const emulator::Mask own = isFollowed ? emulator::laneBit(lane) : 0;
      std::optional<Hit> hit = triggers_.checkBreakpoints(warp, site, own, false);
      if (!hit) hit = triggers_.checkBreakpoints(warp, site, warp.active & ~own, true);
      if (hit) return stopAt(warp, site, *hit);
    }
    if (!isFollowed || !step_->mayEndIn(warp.frame())) return false;
    Thread thread(shared_.mapOf(launch_.kernel(), notes_), session_.types, warp, lane, &site);
    const std::optional<size_t> hidden = step_->endsAt(thread);
    if (!hidden) return false;

    Stop stop = show(warp, site, {lane, hidden}, step_->isByInstruction());
    if (step_->result) session_.say("Value returned is " + session_.record(*step_->result, thread));
    step_->count > 1 ? proceed(stop, {step_->kind, step_->count - 1}) : converse(stop);
    return true;
  }

  Stop show(WarpView& warp, const Site& site, const Hit& hit, bool showsInstruction) {
    flushProgram();
    Stop stop = makeStop(&warp, &site);
    stop.focusOn(warp, hit.lane);
    if (hit.hidden) std::tie(stop.hidden, stop.frame) = std::pair(*hit.hidden, 0);
    if (!hit.preface.empty()) session_.say(hit.preface);
    session_.announce(stop, hit.headline, showsInstruction);
    return stop;
  }

  bool stopAt(WarpView& warp, const Site& site, const Hit& hit) {
    Stop stop = show(warp, site, hit, false);
    converse(stop);
    return true;
  }

  Shared& shared_;
  Session& session_;
  const emulator::Launch& launch_;
  KernelNotes& notes_;
  const bool isHostStep_;
  Triggers triggers_;
  BlockCensus census_;
  std::optional<Step> step_;
  bool stopsSoon_ = false;  ///< At the next line of any thread.
  bool isBusy_ = false;     ///< Every instruction needs a look.
  std::atomic<bool> isSerial_ = false;
  std::atomic<bool> isClaimed_ = false;
  std::set<const WarpView*> shown_;  ///< Held at an instruction at which they have stopped already.
  WarpView* warp_ = nullptr;
  const Site* site_ = nullptr;
};

}  // namespace

std::unique_ptr<Control> Control::make(Shared& shared, const emulator::Launch& launch, KernelNotes& notes,
                                       bool isHostStep) {
  return std::make_unique<LaunchControl>(shared, launch, notes, isHostStep);
}

}  // namespace cudaemu::analysis::debugger
