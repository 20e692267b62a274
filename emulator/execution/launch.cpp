#include "emulator/execution/launch.h"

#include <algorithm>
#include <cstring>

#include "emulator/clock.h"
#include "emulator/code/image.h"
#include "emulator/execution/cluster.h"
#include "emulator/execution/deadlock_watch.h"
#include "emulator/execution/supervisor.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator {
namespace {

using ptx::SpecialKind;
using Interest = LaunchObserver::Interest;

/// A seed shuffles clusters only within groups of this many. Look-back scans rely on a GPU's nearly ascending order.
constexpr uint64_t kShuffleGroup = 8;
constexpr uint64_t kLongestRun = 256;
constexpr uint64_t kMostBriefInstructions = 1024;

}  // namespace

Launch::Launch(Kernel& kernel, LaunchConfig config, const HostStack& caller)
    : Operation(Kind::Launch, caller),
      image_(kernel.image().shared_from_this()),
      device_(image_->device()),
      kernel_(kernel),
      config_(std::move(config)),
      clusterGrid_{config_.grid.x / config_.cluster.x, config_.grid.y / config_.cluster.y,
                   config_.grid.z / config_.cluster.z},
      gridId_(++device_.launches) {
  config_.parameters.resize(kernel.parameterBytes());
  for (Tool* tool : device_.machine.tools) {
    if (auto observer = tool->observe(*this)) {
      watchers_.push_back(tool);
      if (observer->supervisor() != nullptr) supervisor_ = observer->supervisor();
      observers_.push_back(std::move(observer));
    }
  }
  program_ = kernel.program(watchers_);
}

Launch::~Launch() = default;

bool Launch::isUniform(SpecialKind kind) {
  switch (kind) {
    case SpecialKind::Tid:
    case SpecialKind::Ctaid:
    case SpecialKind::Laneid:
    case SpecialKind::Warpid:
    case SpecialKind::Smid:
    case SpecialKind::Clusterid:
    case SpecialKind::ClusterCtaid:
    case SpecialKind::ClusterCtarank:
    case SpecialKind::LanemaskEq:
    case SpecialKind::LanemaskLe:
    case SpecialKind::LanemaskLt:
    case SpecialKind::LanemaskGe:
    case SpecialKind::LanemaskGt:
    case SpecialKind::Clock:
    case SpecialKind::ClockHi:
    case SpecialKind::Clock64:
    case SpecialKind::Globaltimer:
    case SpecialKind::GlobaltimerLo:
    case SpecialKind::GlobaltimerHi: return false;
    default: return true;
  }
}

uint64_t Launch::valueOf(ptx::SpecialRegister special) const {
  const unsigned component = special.component;
  const uint64_t sharedBytes = roundUp(kernel_.shared().staticBytes() + config_.dynamicSharedBytes, 128);
  switch (special.kind) {
    case SpecialKind::Ntid: return config_.block[component];
    case SpecialKind::Nctaid: return config_.grid[component];
    case SpecialKind::Nclusterid: return clusterGrid_[component];
    case SpecialKind::ClusterNctaid: return config_.cluster[component];
    case SpecialKind::ClusterNctarank: return config_.cluster.volume();
    case SpecialKind::IsExplicitCluster: return config_.hasExplicitCluster ? 1 : 0;
    case SpecialKind::Nwarpid: return device_.shape.warpsPerMultiprocessor;
    case SpecialKind::Nsmid: return device_.shape.multiprocessors;
    case SpecialKind::Gridid: return gridId_;
    case SpecialKind::DynamicSmemSize: return config_.dynamicSharedBytes;
    case SpecialKind::TotalSmemSize: return sharedBytes;
    case SpecialKind::AggrSmemSize: return sharedBytes + SharedLayout::kGranule;
    case SpecialKind::ReservedSmemOffsetEnd:
    case SpecialKind::ReservedSmemOffsetCap: return SharedLayout::kGranule;
    case SpecialKind::Envreg:
      if (component == 1) return config_.gridWorkspace >> 32;
      return component == 2 ? static_cast<uint32_t>(config_.gridWorkspace) : 0;
    default: return 0;
  }
}

void Launch::fillBank() {
  bank_.grow(program_->launchBankBytes);
  for (const LaunchConstant& constant : program_->launchConstants) {
    uint64_t value = 0;
    if (constant.special) {
      value = valueOf(*constant.special);
    } else {
      std::memcpy(&value, &config_.parameters[constant.parameter.begin], constant.parameter.size);
      const unsigned unused = 64 - 8 * constant.parameter.size;
      if (constant.isSigned) value = static_cast<uint64_t>(static_cast<int64_t>(value << unused) >> unused);
    }
    std::byte* slot = bank_.data() + constant.offset;
    switch (constant.width) {
      case Width::Predicate: *reinterpret_cast<Mask*>(slot) = value != 0 ? kAllLanes : 0; break;
      case Width::Word: std::fill_n(reinterpret_cast<uint32_t*>(slot), kWarpSize, static_cast<uint32_t>(value)); break;
      default: std::fill_n(reinterpret_cast<uint64_t*>(slot), kWarpSize, value);
    }
  }
}

bool Launch::isBrief() const {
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

unsigned Launch::parallelism() const {
  if (supervisor_ != nullptr && supervisor_->isSerial()) return 1;
  return static_cast<unsigned>(std::min<uint64_t>(clusterGrid_.volume(), device_.machine.scheduler.workerCount()));
}

double Launch::shareDone() const {
  return std::min(1.0, static_cast<double>(ended_) / static_cast<double>(clusterGrid_.volume()));
}

void Launch::begin() {
  fillBank();
  parameters_.grow(config_.parameters.size());
  std::ranges::copy(config_.parameters, parameters_.data());
  sharedExtents_ = std::make_unique<SharedLayout::ExtentTable>(kernel_.shared().extents(config_.dynamicSharedBytes));
  threadIndices_.resize(size_t{warpsPerBlock()} * 3);
  Dim3 next{0, 0, 0};
  for (unsigned thread = 0, end = warpsPerBlock() * kWarpSize; thread < end; ++thread) {
    for (unsigned axis = 0; axis < 3; ++axis)
      threadIndices_[thread / kWarpSize * 3 + axis][thread % kWarpSize] = next[axis];
    if (++next.x == config_.block.x)
      next = next.y + 1 == config_.block.y ? Dim3{0, 0, next.z + 1} : Dim3{0, next.y + 1, next.z};
  }
  unstarted_ = {0, clusterGrid_.volume()};
  if (const double seconds = device_.machine.timeoutSeconds; seconds > 0)
    deadline_ = steadyNanoseconds() + static_cast<int64_t>(std::min(seconds, 1e9) * 1e9);
  if (device_.machine.engine != nullptr) engine_ = device_.machine.engine->prepare(*this);
  for (const auto& observer : observers_) observer->onStart();
}

void Launch::finish() {
  for (const auto& cluster : clusters_) cluster->end();
  for (const auto& observer : observers_) observer->onEnd();
  for (const auto& observer : dismissed_) observer->onEnd();
  clusters_.clear();
  earlierEngines_.clear();
  dismissed_.clear();
  engine_.reset();
  supervisor_ = nullptr;
  observers_.clear();
  bank_ = parameters_ = {};
  sharedExtents_.reset();
  threadIndices_ = {};
}

bool Launch::isOverdue() const { return deadline_ != 0 && steadyNanoseconds() > deadline_; }

uint64_t Launch::shuffle(uint64_t key) const {
  const uint64_t mixed = (key + device_.machine.seed * 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93;
  return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93 >> 32;
}

uint64_t Launch::clusterAt(uint64_t position) const {
  if (device_.machine.seed == 0) return position;
  const uint64_t first = position / kShuffleGroup * kShuffleGroup;
  const uint64_t size = std::min(kShuffleGroup, clusterGrid_.volume() - first);
  return first + (shuffle(first) % size + size - (position - first)) % size;
}

/// The clusters that a GPU would hold at once.
uint64_t Launch::capacity() const {
  const DeviceShape& shape = device_.shape;
  const uint64_t blocksPerMultiprocessor =
      std::min(shape.blocksPerMultiprocessor, shape.warpsPerMultiprocessor / warpsPerBlock());
  return std::max<uint64_t>(1, shape.multiprocessors * blocksPerMultiprocessor / config_.cluster.volume());
}

void Launch::watchForDeadlock(Cluster& cluster) {
  if (!watch_) watch_ = std::make_unique<DeadlockWatch>();
  const bool moreCanStart = unstarted_.begin != unstarted_.end && resident_ < capacity();
  if (watch_->isDeadlocked(*this, cluster, moreCanStart ? 0 : resident_)) cluster.reportStall(FaultKind::Deadlock);
}

Launch::Task Launch::takeChosenTask(uint64_t number) {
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

bool Launch::hasObserverWith(Interest interest) const {
  if (supervisor_ != nullptr) return false;  // It knows its place by the program's sites.
  return std::ranges::any_of(observers_, [&](const auto& observer) { return observer->interest() == interest; });
}

/// The rest of the launch runs in new clusters, as the program of the observers that remain.
void Launch::dismissSatisfied() {
  for (auto n = static_cast<ptrdiff_t>(observers_.size()); n-- > 0;) {
    const auto observer = observers_.begin() + n;
    if ((*observer)->interest() != Interest::Satisfied) continue;
    dismissed_.push_back(std::move(*observer));
    observers_.erase(observer);
    watchers_.erase(watchers_.begin() + n);
  }
  idle_.clear();
  program_ = kernel_.program(watchers_);
  fillBank();
  earlierEngines_.push_back(std::move(engine_));
  if (device_.machine.engine != nullptr) engine_ = device_.machine.engine->prepare(*this);
}

/// Waiting clusters and new ones take turns, as either may hold what the others wait for.
Launch::Task Launch::takeTask() {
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
void Launch::favourNeighboursOf(uint64_t number) {
  constexpr uint64_t kReach = 2 * kShuffleGroup;
  const auto isNear = [&](const Task& task) { return task.rest.begin + kReach - number <= 2 * kReach; };
  auto end = waiting_.begin();
  for (auto task = end; task != waiting_.end(); ++task) {
    if (isNear(*task)) std::iter_swap(end++, task);
  }
  std::ranges::sort(waiting_.begin(), end, {}, [](const Task& task) { return task.cluster->number(); });
  resumesDue_ = std::max(resumesDue_, static_cast<size_t>(end - waiting_.begin()));
}

Operation::Progress Launch::work() {
  ++workers_;
  const Progress progress = runTasks();
  --workers_;
  return progress;
}

Operation::Progress Launch::runTasks() {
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

void Launch::report(const Warp& warp, const Fault& fault) {
  if (mustStop()) return;  // What follows a fatal fault is its consequence.
  for (const auto& observer : observers_) observer->onFault(warp, fault);
  if (endsLaunch(fault.kind)) device_.setFault(fault.kind);
}

}  // namespace cudaemu::emulator
