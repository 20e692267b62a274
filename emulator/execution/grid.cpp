#include "emulator/execution/grid.h"

#include <algorithm>
#include <cstring>

#include "emulator/execution/cluster.h"
#include "emulator/execution/deadlock_watch.h"
#include "emulator/execution/decode.h"
#include "emulator/host/clock.h"
#include "emulator/program/image.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

using Interest = LaunchObserver::Interest;

/// A seed shuffles clusters only within groups of this many. Look-back scans rely on a GPU's nearly ascending order.
constexpr uint64_t kShuffleGroup = 8;
constexpr uint64_t kLongestRun = 256;
constexpr uint64_t kMostBriefInstructions = 1024;

}  // namespace

Grid::Grid(Kernel& kernel, LaunchConfig config, const HostStack& from) : Launch(kernel, std::move(config), from) {
  for (Tool* tool : device_.machine.tools) {
    if (auto observer = tool->observe(*this)) {
      watchers_.push_back(tool);
      if (observer->supervisor() != nullptr) supervisor_ = observer->supervisor();
      observers_.push_back(std::move(observer));
    }
  }
  program_ = programFor(kernel_, watchers_);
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
  if (supervisor_ != nullptr && supervisor_->isSerial()) return 1;
  return static_cast<unsigned>(std::min<uint64_t>(clusterGrid_.volume(), device_.machine.scheduler.workerCount()));
}

double Grid::shareDone() const {
  return std::min(1.0, static_cast<double>(ended_) / static_cast<double>(clusterGrid_.volume()));
}

void Grid::begin() {
  constants_ = std::make_unique<GridConstants>(*this);
  unstarted_ = {0, clusterGrid_.volume()};
  if (const double seconds = device_.machine.timeoutSeconds; seconds > 0)
    deadline_ = steadyNanoseconds() + static_cast<int64_t>(std::min(seconds, 1e9) * 1e9);
  if (device_.machine.engine != nullptr) engine_ = device_.machine.engine->prepare(*this);
  for (const auto& observer : observers_) observer->onStart();
}

void Grid::finish() {
  for (const auto& cluster : clusters_) cluster->end();
  for (const auto& observer : observers_) observer->onEnd();
  for (const auto& observer : dismissed_) observer->onEnd();
  clusters_.clear();
  earlierEngines_.clear();
  dismissed_.clear();
  engine_.reset();
  supervisor_ = nullptr;
  observers_.clear();
  constants_.reset();
}

bool Grid::isOverdue() const { return deadline_ != 0 && steadyNanoseconds() > deadline_; }

uint64_t Grid::shuffle(uint64_t key) const {
  const uint64_t mixed = (key + device_.machine.seed * 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93;
  return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32;
}

uint64_t Grid::clusterAt(uint64_t position) const {
  if (device_.machine.seed == 0) return position;
  const uint64_t first = position / kShuffleGroup * kShuffleGroup;
  const uint64_t size = std::min(kShuffleGroup, clusterGrid_.volume() - first);
  return first + (shuffle(first) % size + size - (position - first)) % size;
}

/// The clusters that a GPU would hold at once.
uint64_t Grid::capacity() const {
  const DeviceShape& shape = device_.shape;
  const uint64_t blocksPerMultiprocessor =
      std::min(shape.blocksPerMultiprocessor, shape.warpsPerMultiprocessor / warpsPerBlock());
  return std::max<uint64_t>(1, shape.multiprocessors * blocksPerMultiprocessor / config_.cluster.volume());
}

void Grid::watchForDeadlock(Cluster& cluster) {
  if (!watch_) watch_ = std::make_unique<DeadlockWatch>();
  const bool moreCanStart = unstarted_.begin != unstarted_.end && resident_ < capacity();
  if (watch_->isDeadlocked(*this, cluster, moreCanStart ? 0 : resident_)) cluster.reportStall(FaultKind::Deadlock);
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

/// Waiting clusters and new ones take turns, as either may hold what the others wait for.
Grid::Task Grid::takeTask() {
  std::unique_lock lock(mutex_);
  if (next_) return takeChosenTask(*std::exchange(next_, std::nullopt));
  const uint64_t left = unstarted_.end - unstarted_.begin;
  if (!waiting_.empty() && (resumesDue_ != 0 || left == 0 || resident_ >= capacity())) {
    if (resumesDue_ != 0) --resumesDue_;
    const Task task = waiting_.front();
    waiting_.pop_front();
    return task;
  }
  if (left == 0 || (resident_ != 0 && waiting_.empty() && hasObserverWith(Interest::Satisfied))) return {};
  // Long runs are cheap to hand out and walk memory in order, but a cluster could wait for one that is stuck in a run.
  const uint64_t share = left / (4 * uint64_t{device_.machine.scheduler.workerCount()});
  const bool goesOneByOne =
      program_->polls || hasObserverWith(Interest::FirstBlocks) || hasObserverWith(Interest::Satisfied);
  const uint64_t length = goesOneByOne ? 1 : std::clamp<uint64_t>(share, 1, kLongestRun);
  Task task{nullptr, {unstarted_.begin, unstarted_.begin + length}, false, length};
  unstarted_.begin = task.rest.end;
  ++resident_;
  resumesDue_ = 1;
  if (idle_.empty()) {
    lock.unlock();
    auto cluster = std::make_unique<Cluster>(*this);
    lock.lock();
    idle_.push_back(clusters_.emplace_back(std::move(cluster)).get());
  }
  task.cluster = idle_.back();
  idle_.pop_back();
  return task;
}

/// Clusters often wait in a line, each for a neighbour. In plain rotation, one step along it could take a whole round.
void Grid::favourNeighboursOf(uint64_t number) {
  constexpr uint64_t kReach = 2 * kShuffleGroup;
  const auto isNear = [&](const Task& task) { return task.rest.begin + kReach - number <= 2 * kReach; };
  auto end = waiting_.begin();
  for (auto task = end; task != waiting_.end(); ++task) {
    if (isNear(*task)) std::iter_swap(end++, task);
  }
  std::ranges::sort(waiting_.begin(), end, {}, [](const Task& task) { return task.cluster->number(); });
  resumesDue_ = std::max(resumesDue_, static_cast<size_t>(end - waiting_.begin()));
}

Operation::Progress Grid::work() {
  ++workers_;
  const Progress progress = runTasks();
  --workers_;
  return progress;
}

Operation::Progress Grid::runTasks() {
  const unsigned parallelismBefore = parallelism();
  while (!mustStop()) {
    const uint64_t endedBefore = ended_;
    Task task = takeTask();
    if (task.cluster == nullptr) break;
    Outcome outcome = std::exchange(task.isUnderWay, true) ? task.cluster->run() : Outcome::Done;
    while (outcome == Outcome::Done && task.rest.begin != task.rest.end) {
      const uint64_t number = clusterAt(task.rest.begin++);
      if (startedEarly_.contains(number)) continue;
      task.cluster->start(number);
      outcome = task.cluster->run();
    }
    const std::scoped_lock lock(mutex_);
    if (outcome != Outcome::Done) {
      if (!mustStop()) watchForDeadlock(*task.cluster);
      // If another ended meanwhile, what it waits for may have come just after its last look.
      ended_ != endedBefore ? waiting_.push_front(task) : waiting_.push_back(task);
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
    if (parallelism() != parallelismBefore) return Progress::Waiting;
  }
  return Progress::Exhausted;
}

void Grid::report(const Warp& warp, const Fault& fault) {
  if (mustStop()) return;  // What follows a fatal fault is its consequence.
  for (const auto& observer : observers_) observer->onFault(warp, fault);
  if (endsLaunch(fault.kind)) device_.setFault(fault.kind);
}

}  // namespace cudaemu::emulator
