#include "emulator/execution/grid.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "emulator/execution/cluster.h"
#include "emulator/execution/deadlock_watch.h"
#include "emulator/execution/decode.h"
#include "emulator/execution/pacer.h"
#include "emulator/execution/scheduling_policy.h"
#include "emulator/host/clock.h"
#include "emulator/host/threads.h"
#include "emulator/program/image.h"
#include "emulator/scheduling/patience.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

using Interest = LaunchObserver::Interest;

/// A run of clusters should take much longer than handing it out.
constexpr int64_t kShortestRunNanoseconds = 20'000;
/// A run may have this many clusters, or take this long. Long ones keep the workers in different pages.
constexpr uint64_t kLongestRun = 256;
constexpr int64_t kLongestRunNanoseconds = 2'000'000;
constexpr uint64_t kMostBriefInstructions = 1024;
constexpr std::chrono::milliseconds kWaitForCompany{5};
constexpr std::chrono::microseconds kRestInStall{200};

}  // namespace

Grid::Grid(Kernel& kernel, LaunchConfig config, const HostStack& from) : Launch(kernel, std::move(config), from) {
  for (Tool* tool : device_.machine.tools) {
    if (auto observer = tool->observe(*this)) {
      if (observer->supervisor() != nullptr) supervisor_ = observer->supervisor();
      watches_.push_back({tool, std::move(observer)});
    }
  }
  castObservers();
}

Grid::~Grid() = default;

bool Grid::isBrief() const {
  const ptx::Function& code = kernel_.entry().code;
  if (supervisor_ != nullptr || program_->polls ||
      config_.grid.volume() > kMostBriefInstructions / warpsPerBlock() / std::max<size_t>(code.instructions.size(), 1))
    return false;
  return std::ranges::none_of(code.instructions, [&](const ptx::Instruction& instruction) {
    const ptx::Opcode opcode = instruction.opcode();
    if (opcode != ptx::Opcode::Bra) return opcode == ptx::Opcode::Call || opcode == ptx::Opcode::BrxIdx;
    return code.labels[instruction.operands[0].index].position <= &instruction - code.instructions.data();
  });
}

unsigned Grid::parallelism() const {
  if (policy_->isSerial() || isContended_ || (supervisor_ != nullptr && supervisor_->isSerial())) return 1;
  unsigned workers = device_.machine.scheduler.workerCount();
  if (workers > 1 && device_.machine.engine != nullptr && device_.machine.engine->needsCore()) --workers;
  return static_cast<unsigned>(std::min<uint64_t>(clusterGrid_.volume(), workers));
}

double Grid::warpCount() const { return static_cast<double>(config_.grid.volume()) * warpsPerBlock(); }

std::optional<int64_t> Grid::expectedNanoseconds() const {
  const double expected = kernel_.history.nanosecondsPerWarp * warpCount();
  return expected > 0 && expected < 1e9 && supervisor_ == nullptr ? std::optional<int64_t>(expected) : std::nullopt;
}

double Grid::shareDone() const {
  return std::min(1.0, static_cast<double>(ended_) / static_cast<double>(clusterGrid_.volume()));
}

void Grid::begin() {
  if (!mustStop()) ++runs_;
  if (screen_ != nullptr && !screen_->isCurrent()) castObservers();
  constants_ = std::make_unique<GridConstants>(*this);
  policy_ = std::make_unique<SchedulingPolicy>(*this, capacity(), ordinal_);
  if (policy_->awaitsCompany()) std::this_thread::sleep_for(kWaitForCompany);
  unstarted_ = {0, clusterGrid_.volume()};
  began_ = steadyNanoseconds();
  if (const double seconds = device_.machine.timeoutSeconds; seconds > 0)
    deadline_ = began_ + static_cast<int64_t>(std::min(seconds, 1e9) * 1e9);
  if (device_.machine.engine != nullptr && !policy_->explores()) engine_ = device_.machine.engine->prepare(*this);
  for (const auto& observer : observers_) observer->onStart();
}

void Grid::finish() {
  // Workers that slow each other down would otherwise make a short launch look long enough to share.
  if (const int64_t elapsed = steadyNanoseconds() - began_; elapsed < kLeastSharedNanoseconds)
    busyNanoseconds_ = std::min(busyNanoseconds_, elapsed);
  // Too few workers cost more than too many, so a long launch is remembered for a while.
  std::atomic<double>& pace = kernel_.history.nanosecondsPerWarp;
  pace.store(std::max(static_cast<double>(busyNanoseconds_) / warpCount(), pace / 2), std::memory_order_relaxed);
  for (const auto& cluster : clusters_) cluster->end();
  for (const auto& observer : observers_) observer->onEnd();
  for (const auto& observer : dismissed_) observer->onEnd();
  clearRun();
  supervisor_ = nullptr;
  screen_ = nullptr;
  observers_.clear();
  watches_.clear();
}

void Grid::clearRun() {
  clusters_.clear();
  earlierEngines_.clear();
  dismissed_.clear();
  engine_.reset();
  constants_.reset();
  policy_.reset();
  watch_.reset();
  idle_.clear();
  waiting_.clear();
  scouts_.clear();
  returned_.clear();
  busyNanoseconds_ = 0;
  ended_ = canceled_ = turnsWaited_ = fresh_ = resident_ = resumesDue_ = 0;
  endedAtLastLook_ = UINT64_MAX;
}

bool Grid::isOverdue() const { return deadline_ != 0 && steadyNanoseconds() > deadline_; }

/// The clusters that a GPU would hold at once.
uint64_t Grid::capacity() const {
  const DeviceShape& shape = device_.shape;
  const uint64_t blocksPerMultiprocessor =
      std::min(shape.blocksPerMultiprocessor, shape.warpsPerMultiprocessor / warpsPerBlock());
  return std::max<uint64_t>(1, shape.multiprocessors * blocksPerMultiprocessor / config_.cluster.volume());
}

bool Grid::canStartMore() const {
  return unstarted_.begin != unstarted_.end && (resident_ < capacity() || policy_->isBehind() || !returned_.empty());
}

/// Gives whether the launch is stalled.
bool Grid::watchForDeadlock(Cluster& cluster) {
  using Verdict = DeadlockWatch::Verdict;
  if (!watch_) watch_ = std::make_unique<DeadlockWatch>();
  const Verdict verdict = watch_->judge(*this, cluster, canStartMore() ? 0 : resident_);
  if (screen_ != nullptr && (verdict != Verdict::Moving || holdsOthersUp())) return !failTrial();
  if (verdict == Verdict::Deadlocked) cluster.reportStall(FaultKind::Deadlock);
  if (verdict == Verdict::Stalled && device_.machine.onLongWait) device_.machine.onLongWait(cluster.firstWarp(), false);
  return verdict == Verdict::Stalled;
}

void Grid::sendScouts() {
  std::map<uint64_t, uint64_t> work;
  for (const uint64_t number : policy_->scouts()) {
    if (mustStop()) break;
    Cluster& cluster = *clusters_.emplace_back(std::make_unique<Cluster>(*this));
    const std::shared_ptr<Gate> gate = policy_->makeGate();
    scouts_[number] = &cluster;
    cluster.pace(gate);
    cluster.start(number);
    cluster.run();
    cluster.rest();
    if (const std::optional<uint64_t> done = gate->open(cluster)) work[number] = *done;
  }
  policy_->endScouting(work);
}

Grid::Task Grid::takeChosenTask(uint64_t number) {
  const auto found = std::ranges::find(waiting_, number, [](const Task& task) { return task.cluster->number(); });
  if (found != waiting_.end()) {
    const Task task = *found;
    waiting_.erase(found);
    return task;
  }
  startedEarly_.insert(number);
  ++resident_;
  ++fresh_;
  if (const auto scout = scouts_.extract(number)) return {scout.mapped(), {}, true};
  Cluster& cluster = *clusters_.emplace_back(std::make_unique<Cluster>(*this));
  cluster.start(number);
  return {&cluster, {}, true};
}

bool Grid::hasObserverWith(Interest interest) const {
  if (supervisor_ != nullptr) return false;  // It knows its place by the program's sites.
  return std::ranges::any_of(observers_, [&](const auto& observer) { return observer->interest() == interest; });
}

/// The rest of the launch runs in new clusters, as the program of the observers that remain.
void Grid::dismissSatisfied() {
  for (auto n = static_cast<ptrdiff_t>(observers_.size()); n-- > 0;) {
    const auto observer = observers_.begin() + n;
    if ((*observer)->interest() != Interest::Satisfied) continue;
    dismissed_.push_back(std::move(*observer));
    observers_.erase(observer);
    watchers_.erase(watchers_.begin() + n);
  }
  idle_.clear();
  program_ = programFor(kernel_, watchers_);
  constants_->fillBank(*this);
  earlierEngines_.push_back(std::move(engine_));
  if (device_.machine.engine != nullptr) engine_ = device_.machine.engine->prepare(*this);
}

Grid::Task Grid::takeWaitingTask() {
  if (resumesDue_ != 0) --resumesDue_;
  const auto chosen = waiting_.begin() + static_cast<ptrdiff_t>(policy_->chooseWaiting(waiting_.size()));
  const Task task = *chosen;
  waiting_.erase(chosen);
  return task;
}

/// Long runs are cheap to hand out and walk memory in order, but the last ones must be short for all to end together.
uint64_t Grid::lengthOfRun(const Worker& worker, bool goesOneByOne) const {
  if (hasObserverWith(Interest::FirstBlocks) || hasObserverWith(Interest::Satisfied)) return 1;
  const uint64_t left = unstarted_.end - unstarted_.begin;
  const uint64_t workers = device_.machine.scheduler.workerCount();
  const uint64_t share = left / (4 * workers);
  // A lone worker must always give the same order, so it goes by no clock.
  if (workers == 1) return goesOneByOne ? 1 : std::clamp<uint64_t>(share, 1, kLongestRun);
  // The next clusters may take far longer than the last, so it grows only by steps.
  const uint64_t least = std::clamp<uint64_t>(worker.lengthFor(kShortestRunNanoseconds), 1, 2 * worker.lastLength + 1);
  if (!goesOneByOne)
    return std::min(left,
                    std::clamp(share, least, std::max({kLongestRun, least, worker.lengthFor(kLongestRunNanoseconds)})));
  // A cluster could wait for one that is stuck in a run.
  const bool isDelicate = watch_ || supervisor_ != nullptr || policy_->isSerial() || !scouts_.empty();
  return isDelicate ? 1 : std::clamp<uint64_t>(share, 1, least);
}

/// The position or number of one cluster.
uint64_t Grid::takeNext() {
  const uint64_t position = unstarted_.begin++;
  if (returned_.empty()) return policy_->goesOneByOne() ? policy_->takeNext() : position;
  const uint64_t next = returned_.back();
  returned_.pop_back();
  return next;
}

/// Two are cancelled for each that starts after the first. So both answers are tried, and the work still spreads over
/// several clusters, between which there may be races.
std::optional<Dim3> Grid::cancelCluster() {
  const std::scoped_lock lock(mutex_);
  if (unstarted_.begin == unstarted_.end || 3 * canceled_ + 2 >= 2 * unstarted_.begin || supervisor_ != nullptr)
    return std::nullopt;
  const uint64_t next = takeNext();
  if (scouts_.contains(next)) {
    --unstarted_.begin;
    returned_.push_back(next);
    return std::nullopt;
  }
  ++canceled_;
  ++ended_;
  const Dim3 index = clusterGrid_.locate(policy_->clusterAt(next));
  return Dim3{index.x * config_.cluster.x, index.y * config_.cluster.y, index.z * config_.cluster.z};
}

/// Waiting clusters and new ones take turns, as either may hold what the others wait for.
Grid::Task Grid::takeTask(Lock& lock, Worker& worker) {
  if (next_) return takeChosenTask(*std::exchange(next_, std::nullopt));
  const uint64_t left = unstarted_.end - unstarted_.begin;
  const bool isHeldBack = left == 1 && fresh_ != 0 && policy_->holdsLastBack();
  if (!waiting_.empty() && (resumesDue_ != 0 || isHeldBack || !canStartMore())) return takeWaitingTask();
  if (left == 0 || isHeldBack || (resident_ != 0 && waiting_.empty() && hasObserverWith(Interest::Satisfied)))
    return {};
  const bool goesOneByOne = program_->polls || policy_->goesOneByOne();
  const uint64_t length = lengthOfRun(worker, goesOneByOne);
  Task task{nullptr, {unstarted_.begin, unstarted_.begin + length}, false, length};
  ++resident_;
  ++fresh_;
  resumesDue_ = policy_->resumesAfterStart();
  if (goesOneByOne) {
    const uint64_t number = takeNext();
    if (const auto scout = scouts_.extract(number)) return {scout.mapped(), {number + 1, number + 1}, true};
    task.rest = {number, number + 1};
    worker.chosen.resize(length - 1);
    std::generate(worker.chosen.rbegin(), worker.chosen.rend(), [&] { return takeNext(); });
  } else {
    unstarted_.begin = task.rest.end;
  }
  if (idle_.empty()) {
    lock.unlock();
    auto cluster = std::make_unique<Cluster>(*this);
    acquire(lock);
    idle_.push_back(clusters_.emplace_back(std::move(cluster)).get());
  }
  task.cluster = idle_.back();
  idle_.pop_back();
  return task;
}

/// Clusters often wait in a line, each for a neighbour. In plain rotation, one step along it could take a whole round.
void Grid::favourNeighboursOf(uint64_t number) {
  constexpr uint64_t kReach = 16;
  const auto isNear = [&](const Task& task) { return task.rest.begin + kReach - number <= 2 * kReach; };
  auto end = waiting_.begin();
  for (auto task = end; task != waiting_.end(); ++task) {
    if (isNear(*task)) std::iter_swap(end++, task);
  }
  std::ranges::sort(waiting_.begin(), end, {}, [](const Task& task) { return task.cluster->number(); });
  resumesDue_ = std::max(resumesDue_, static_cast<size_t>(end - waiting_.begin()));
}

/// They do if warps keep queueing for a lock, or if a crowd of clusters does little between one wait and the next.
bool Grid::workersHinder() const {
  constexpr uint64_t kFewLockouts = 64;
  constexpr uint64_t kCrowdPerWorker = 64;
  constexpr uint64_t kShortTurnNanoseconds = 60'000;
  if (lockouts_ > kFewLockouts + unstarted_.begin * warpsPerBlock() / 2) return true;
  return waiting_.size() > kCrowdPerWorker * device_.machine.scheduler.workerCount() && ended_ == 0 &&
         turnsWaited_ > 3 * waiting_.size() &&
         static_cast<uint64_t>(busyNanoseconds_) < turnsWaited_ * kShortTurnNanoseconds;
}

Operation::Progress Grid::work() {
  ++workers_;
  const Progress progress = runTasks();
  if (screen_ != nullptr && progress == Progress::Exhausted) screen_->onWorkerDone();
  --workers_;
  return progress;
}

Outcome Grid::runTask(Task& task, Worker& worker) {
  const int64_t began = steadyNanoseconds();
  const std::optional<int64_t> start =
      policy_->isSerial() ? std::optional(cpuNanosecondsOf(thisThread())) : std::nullopt;
  Outcome outcome = std::exchange(task.isUnderWay, true) ? task.cluster->run() : Outcome::Done;
  while (outcome == Outcome::Done && (task.rest.begin != task.rest.end || !worker.chosen.empty())) {
    if (task.rest.begin == task.rest.end) {
      task.rest = {worker.chosen.back(), worker.chosen.back() + 1};
      worker.chosen.pop_back();
    }
    const uint64_t number = policy_->clusterAt(task.rest.begin++);
    if (startedEarly_.contains(number)) continue;
    if (policy_->goesOneByOne()) task.cluster->pace(policy_->pacerFor(number));
    task.cluster->start(number);
    outcome = task.cluster->run();
  }
  task.cluster->rest();
  if (start) policy_->charge(cpuNanosecondsOf(thisThread()) - *start);
  worker.lastLength = task.length;
  worker.lastNanoseconds = steadyNanoseconds() - began;
  return outcome;
}

Operation::Progress Grid::runTasks() {
  const unsigned parallelismBefore = parallelism();
  if (policy_->isScouting()) sendScouts();
  Worker worker;
  Lock lock(mutex_, std::defer_lock);
  for (acquire(lock); !mustStop();) {
    if (parallelism() != parallelismBefore) return Progress::Waiting;
    const uint64_t endedBefore = ended_;
    Task task = takeTask(lock, worker);
    if (task.cluster == nullptr) break;
    lock.unlock();
    const Outcome outcome = runTask(task, worker);
    acquire(lock);
    busyNanoseconds_ += worker.lastNanoseconds;
    if (std::exchange(task.isFresh, false)) --fresh_;
    if (outcome != Outcome::Done) {
      task.length -= worker.chosen.size();
      unstarted_.begin -= worker.chosen.size();
      returned_.insert(returned_.end(), worker.chosen.begin(), worker.chosen.end());
      const bool isStalled = !mustStop() && watchForDeadlock(*task.cluster);
      // If another ended meanwhile, what it waits for may have come just after its last look.
      ended_ != endedBefore ? waiting_.push_front(task) : waiting_.push_back(task);
      policy_->noteWaiting(waiting_.size());
      ++turnsWaited_;
      if (workersHinder()) isContended_ = true;
      lock.unlock();
      if (isStalled) std::this_thread::sleep_for(kRestInStall);
      return Progress::Waiting;
    }
    if (watch_) watch_->noteProgress();
    favourNeighboursOf(task.cluster->number());
    idle_.push_back(task.cluster);
    ended_ += task.length;
    if (--resident_ == 0 && unstarted_.begin != unstarted_.end && hasObserverWith(Interest::Satisfied)) {
      dismissSatisfied();
      return Progress::Waiting;  // That brings back the workers who found nothing to take meanwhile.
    }
  }
  return Progress::Exhausted;
}

void Grid::report(const Warp& warp, const Fault& fault) {
  if (mustStop() || failTrial()) return;  // What follows a fatal fault is its consequence.
  for (const auto& observer : observers_) observer->onFault(warp, fault);
  if (endsLaunch(fault.kind)) device_.setFault(fault.kind);
}

}  // namespace cudaemu::emulator
