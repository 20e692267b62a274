#include "emulator/scheduling/scheduler.h"

#include <algorithm>
#include <cmath>
#include <system_error>
#include <utility>

#include "emulator/host/clock.h"
#include "emulator/host/float_mode.h"
#include "emulator/host/signals_blocked.h"
#include "emulator/host/threads.h"
#include "emulator/scheduling/device_work.h"
#include "emulator/scheduling/patience.h"

namespace cudaemu::emulator {
namespace {

/// Long enough to bridge the serial parts between two launches.
constexpr int64_t kWatchNanoseconds = 50'000;
constexpr std::chrono::nanoseconds kPatrolPeriod = std::chrono::microseconds(500);
constexpr unsigned kMostWokenAtOnce = 2;

/// Each worker adds some time c to an operation's serial part, as it is woken, set up and cleared away. So work of
/// length t takes n of them t / n + n c, which is least at the square root of t / c. The second is usually awake, and
/// cheaper.
unsigned workersWorthHaving(int64_t nanoseconds) {
  constexpr double kToJoin = 60'000;
  if (nanoseconds < kLeastSharedNanoseconds) return 1;
  return std::max(2U, static_cast<unsigned>(std::sqrt(static_cast<double>(nanoseconds) / kToJoin)));
}

bool takeOne(std::atomic<unsigned>& calls) {
  unsigned count = calls.load(std::memory_order_relaxed);
  while (count != 0 && !calls.compare_exchange_weak(count, count - 1)) continue;
  return count != 0;
}

}  // namespace

Scheduler::~Scheduler() {
  waitUntilIdle();
  {
    const Lock lock(mutex_);
    stopping_ = true;
    for (Pool* pool : {&device_, &host_}) {
      for (Sleeper* sleeper : pool->sleepers) sleeper->wake.notify_one();
    }
  }
  for (Pool* pool : {&device_, &host_}) {
    for (std::thread& thread : pool->threads) thread.join();
  }
}

void Scheduler::submit(const OperationPtr& operation, std::span<const OperationPtr> predecessors) try {
  Lock lock(mutex_, std::defer_lock);
  acquire(lock);
  operation->serial = ++submitted_;
  ++pending_;
  if (!DeviceWork::isSubmitting()) standstill_.noteCaller();
  observers_.tell([&](OperationObserver& observer) { observer.onSubmit(*operation, predecessors); });
  for (const OperationPtr& predecessor : predecessors) {
    if (!predecessor || predecessor->isComplete()) continue;
    predecessor->successors_.push_back(operation);
    ++operation->blockers_;
  }
  if (operation->blockers_ != 0) return;
  ++standstill_.runnable;
  if (operation->kind == Operation::Kind::Marker) return complete(lock, operation);
  // Kernels run side by side only on workers, so that one worker gives one order.
  const bool mayRunHere = operation->kind != Operation::Kind::Launch || (pending_ == 1 && !isOneAtATime_);
  if (mayRunHere && !alone_ && operation->isBrief()) return runHere(lock, operation);
  enqueue(operation);
  rouse(poolOf(*operation), 1);
} catch (const std::exception& error) {
  abandon(error);
}

void Scheduler::runHere(Lock& lock, const OperationPtr& operation) {
  if (operation->runsAlone()) alone_ = operation;
  ++runBySubmitters_;
  lock.unlock();
  const DefaultFloatMode mode;
  do {
    operation->begin();
    while (operation->work() == Operation::Progress::Waiting) continue;
  } while (operation->beginsAgain());
  acquire(lock);
  complete(lock, operation);
  if (--runBySubmitters_ == 0 && !device_.ready.empty() && device_.busy == 0) rouse(device_, 1);
}

void Scheduler::abandon(const std::exception& error) const {
  if (onFailure) onFailure(error);
  std::terminate();
}

void Scheduler::wait(Operation& operation) {
  waitQuietly(operation);
  observers_.tell([&](OperationObserver& observer) { observer.onHostWait(operation); });
}

void Scheduler::waitQuietly(Operation& operation) {
  if (comesSoon([&] { return operation.isComplete(); })) return;
  Lock lock(mutex_);
  operation.isAwaited_ = true;
  standstill_.awaited.push_back(&operation);
  completed_.wait(lock, [&] { return operation.isComplete(); });
  standstill_.awaited.erase(std::ranges::find(standstill_.awaited, &operation));
}

bool Scheduler::isDeadlocked(const Operation& operation, uint64_t since, Helpers helpers) {
  {
    const Lock lock(mutex_);
    if (standstill_.isReached(operation, since, helpers, device_.threads.size() + host_.threads.size())) return true;
  }
  if (onStall && isStalled()) onStall();
  return false;
}

bool Scheduler::isStalled() {
  const Lock lock(mutex_);
  return standstill_.isStalled();
}

void Scheduler::giveUpOnHost(uint64_t since, std::vector<HostActivity> threads) {
  const Lock lock(mutex_);
  standstill_.abandonedEra = since;
  standstill_.idleHost = std::move(threads);
}

std::vector<HostActivity> Scheduler::idleHost() {
  const Lock lock(mutex_);
  return standstill_.abandonedEra == era() ? standstill_.idleHost : std::vector<HostActivity>{};
}

bool Scheduler::drain(std::chrono::milliseconds patience) {
  for (Lock lock(mutex_);;) {
    const uint64_t pendingBefore = pending_;
    const uint64_t yieldsBefore = yields_;
    if (completed_.wait_for(lock, patience, [&] { return pending_ == 0; })) return true;
    const bool waits = yields_ != yieldsBefore || device_.sleepers.size() == device_.threads.size();
    if (waits && pending_ >= pendingBefore) return false;
  }
}

void Scheduler::waitUntilIdle() {
  Lock lock(mutex_);
  completed_.wait(lock, [&] { return pending_ == 0; });
}

bool Scheduler::isIdle() {
  const Lock lock(mutex_);
  return pending_ == 0;
}

bool Scheduler::hasOtherWork(const Operation& operation) {
  const Lock lock(mutex_);
  return device_.ready.size() > (operation.isQueued_ ? 1 : 0);
}

OperationPtr Scheduler::oldestRunning() {
  const Lock lock(mutex_);
  return device_.ready.empty() ? nullptr : device_.ready.front();
}

void Scheduler::enqueue(const OperationPtr& operation) {
  operation->isQueued_ = true;
  poolOf(*operation).ready.push_back(operation);
}

void Scheduler::dequeue(Operation& operation) {
  if (!std::exchange(operation.isQueued_, false)) return;
  auto& ready = poolOf(operation).ready;
  ready.erase(std::ranges::find(ready, &operation, &OperationPtr::get));
}

void Scheduler::rouse(Pool& pool, unsigned wanted) {
  const unsigned awake = std::min(wanted, pool.watching);
  pool.watching -= awake;
  pool.callsToWatchers += awake;
  wanted -= awake;
  if (wanted > kMostWokenAtOnce) pool.callsToPassOn += std::exchange(wanted, kMostWokenAtOnce) - kMostWokenAtOnce;
  for (; wanted != 0 && !pool.sleepers.empty(); --wanted) {
    pool.sleepers.back()->isCalled = true;
    pool.sleepers.back()->wake.notify_one();
    pool.sleepers.pop_back();
    ++pool.waking;
  }
  for (const unsigned limit = &pool == &host_ ? 1 : workerCount(); wanted != 0 && pool.threads.size() < limit;
       --wanted) {
    const SignalsBlocked blocked;
    try {
      pool.threads.emplace_back([this, &pool] { serve(pool); });
    } catch (const std::system_error& error) {
      if (!pool.threads.empty()) return;  // Fewer workers are only slower.
      throw std::system_error(error.code(), "the host refused a thread");
    }
  }
}

/// An operation that is to run alone lets nothing behind it start, so those under way soon end or yield.
OperationPtr Scheduler::findOpen(Pool& pool) {
  const auto hasRoom = [&](const OperationPtr& each) {
    return each->workers_ < each->maxWorkers_ && (!isOneAtATime_ || each->workers_ == pool.busy);
  };
  if (alone_ && &pool == &device_) return alone_->isQueued_ && hasRoom(alone_) ? alone_ : nullptr;
  const auto open = std::ranges::find_if(pool.ready, hasRoom);
  if (open == pool.ready.end()) return nullptr;
  if (!(*open)->runsAlone()) return *open;
  return pool.busy + runBySubmitters_ == 0 ? alone_ = *open : nullptr;
}

void Scheduler::readmitOthers() {
  alone_ = nullptr;
  if (!device_.ready.empty() && !device_.ready.front()->runsAlone()) rouse(device_, workerCount() - 1);
}

void Scheduler::serve(Pool& pool) try {
  beginOwnThread(&pool == &host_ ? kHostFunctionThread : kWorkerThread);
  const DefaultFloatMode mode;
  bool hasWatched = false;
  for (Lock lock(mutex_); !stopping_;) {
    OperationPtr open = findOpen(pool);
    const unsigned calls = std::exchange(pool.callsToPassOn, 0);
    if (open) {
      if (calls != 0) rouse(pool, calls);
      ++pool.busy;
      takeTurn(lock, std::exchange(open, nullptr));
      --pool.busy;
      hasWatched = false;
    } else if (!std::exchange(hasWatched, true) && pool.watching < std::max(workerCount() - 1, 1U)) {
      watch(lock, pool);
    } else {
      sleep(lock, pool);
    }
  }
} catch (const std::exception& error) {
  abandon(error);
}

void Scheduler::watch(Lock& lock, Pool& pool) {
  ++pool.watching;
  lock.unlock();
  const bool isCalled = comesSoon([&] { return takeOne(pool.callsToWatchers); }, kWatchNanoseconds);
  acquire(lock);
  if (!isCalled && !takeOne(pool.callsToWatchers)) --pool.watching;
}

void Scheduler::sleep(Lock& lock, Pool& pool) {
  Sleeper self;
  const auto mustWake = [&] { return self.isCalled || stopping_; };
  const bool patrols = !pool.hasPatrol && std::exchange(pool.wantsPatrol, false);
  pool.hasPatrol |= patrols;
  pool.sleepers.insert(patrols ? pool.sleepers.begin() : pool.sleepers.end(), &self);
  patrols ? void(self.wake.wait_for(lock, kPatrolPeriod, mustWake)) : self.wake.wait(lock, mustWake);
  self.isCalled ? void(--pool.waking) : void(std::erase(pool.sleepers, &self));
  if (!patrols) return;
  pool.hasPatrol = false;
  widenOverdue(pool);
}

void Scheduler::allotWorkers(Operation& operation) {
  operation.maxWorkers_ = std::clamp(operation.parallelism(), 1U, workerCount());
  if (operation.widensAt_ != 0 && steadyNanoseconds() >= operation.widensAt_) operation.widensAt_ = 0;
  const std::optional<int64_t> expected = operation.widensAt_ == 0 ? std::nullopt : operation.expectedNanoseconds();
  if (!expected || workersWorthHaving(*expected) >= operation.maxWorkers_) return;
  operation.maxWorkers_ = workersWorthHaving(*expected);
  Pool& pool = poolOf(operation);
  pool.wantsPatrol = true;
  // One that finds nothing to do will take that up.
  if (!pool.hasPatrol && pool.waking == 0 && pool.watching < operation.maxWorkers_) rouse(pool, 1);
}

void Scheduler::widenOverdue(Pool& pool) {
  // Those that are running stand first.
  for (auto each = pool.ready.begin(); each != pool.ready.end() && (*each)->begun_; ++each) {
    Operation& operation = **each;
    if (operation.widensAt_ == 0) continue;
    pool.wantsPatrol = true;
    if (steadyNanoseconds() < operation.widensAt_) continue;
    allotWorkers(operation);
    rouse(pool, operation.maxWorkers_ - 1);
  }
}

void Scheduler::takeTurn(Lock& lock, const OperationPtr& operation) {
  Pool& pool = poolOf(*operation);
  ++operation->workers_;
  if (!std::exchange(operation->begun_, true)) {
    if (pool.ready.size() > 1 && alone_ != operation) rouse(pool, 1);
    lock.unlock();
    operation->begin();
    acquire(lock);
    if (alone_ == operation && !operation->runsAlone()) readmitOthers();
    if (const std::optional<int64_t> expected = operation->expectedNanoseconds())
      operation->widensAt_ = steadyNanoseconds() + *expected + kPatrolPeriod.count();
    allotWorkers(*operation);
    rouse(pool, operation->maxWorkers_ - 1);
  }
  const uint64_t yieldedBefore = operation->turnsYielded_;
  const auto limitsBefore = std::pair(workerCount(), operation->parallelism());
  lock.unlock();
  const Operation::Progress progress = operation->work();
  acquire(lock);
  --operation->workers_;
  if (const auto* work =
          progress == Operation::Progress::Waiting ? dynamic_cast<DeviceWork*>(operation.get()) : nullptr) {
    if (++operation->turnsYielded_ > 1) ++yields_;  // A loop may go round until the host ends it.
    dequeue(*operation);
    if (work->latest()->isComplete()) return enqueue(operation);
    work->latest()->successors_.push_back(operation);
    ++operation->blockers_;
    --standstill_.runnable;
    return;
  }
  if (progress == Operation::Progress::Waiting) {
    ++operation->turnsYielded_;
    const bool wasQueued = operation->isQueued_;
    dequeue(*operation);
    enqueue(operation);
    const unsigned before = operation->maxWorkers_;
    allotWorkers(*operation);
    // Otherwise it came back for more workers or fewer, and is not waiting.
    if (std::pair(workerCount(), operation->parallelism()) == limitsBefore && operation->maxWorkers_ == before)
      ++yields_;
    if (!wasQueued || operation->maxWorkers_ > before) rouse(pool, operation->maxWorkers_ - 1);
    return;
  }
  // Another worker may have put work back since this one looked.
  if (operation->turnsYielded_ == yieldedBefore) dequeue(*operation);
  if (operation->workers_ != 0 || operation->isQueued_) return;
  if (alone_ != operation) return complete(lock, operation);
  lock.unlock();
  const bool beginsAgain = operation->beginsAgain();
  acquire(lock);
  if (!beginsAgain) return complete(lock, operation);
  operation->begun_ = false;
  operation->isQueued_ = true;
  operation->maxWorkers_ = 1;
  operation->widensAt_ = 0;
  pool.ready.push_front(operation);
  readmitOthers();
}

void Scheduler::complete(Lock& lock, OperationPtr operation) {
  for (std::vector<OperationPtr> done{std::move(operation)}; !done.empty();) {
    const OperationPtr each = std::move(done.back());
    done.pop_back();
    lock.unlock();
    each->finish();
    observers_.tell([&](OperationObserver& observer) { observer.onComplete(*each); });
    if (auto* work = each->kind == Operation::Kind::Task ? dynamic_cast<DeviceWork*>(each.get()) : nullptr)
      work->forget();
    each->completionTime_ = steadyNanoseconds();
    acquire(lock);
    each->complete_.store(true, std::memory_order_release);
    if (alone_ == each) readmitOthers();
    --standstill_.runnable;
    noteProgress();
    if (--pending_ == 0 || each->isAwaited_) completed_.notify_all();
    // The worker that completes an operation takes the first successor itself.
    bool takesOne = each->begun_;
    for (OperationPtr& successor : std::exchange(each->successors_, {})) {
      if (--successor->blockers_ != 0) continue;
      ++standstill_.runnable;
      if (successor->kind == Operation::Kind::Marker) {
        done.push_back(std::move(successor));
        continue;
      }
      enqueue(successor);
      if (&poolOf(*successor) != &poolOf(*each) || !std::exchange(takesOne, false)) rouse(poolOf(*successor), 1);
    }
  }
}

}  // namespace cudaemu::emulator
