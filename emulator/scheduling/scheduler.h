#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <thread>

#include "emulator/common/observers.h"
#include "emulator/scheduling/operation.h"
#include "emulator/scheduling/standstill.h"

namespace cudaemu::emulator {

/// One pool of workers that serves all streams, oldest operation first. It starts no thread until it needs one.
class Scheduler {
 public:
  Scheduler(unsigned workers, Observers<OperationObserver> observers)
      : workerCount_(workers), observers_(std::move(observers)) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Waits for all work.
  ~Scheduler();

  /// Null predecessors are ignored.
  void submit(const OperationPtr& operation, std::span<const OperationPtr> predecessors);
  /// Waits, and tells the tools that the calling thread's later work follows the operation.
  void wait(Operation& operation);
  /// Waits for our own reasons, which promise the program no order.
  void waitQuietly(Operation& operation);
  /// Waits for all work, unless a whole `patience` passes in which it only waits too. Returns whether it is idle.
  bool drain(std::chrono::milliseconds patience);
  void waitUntilIdle();
  bool isIdle();
  /// Whether any other device operation is ready to run.
  bool hasOtherWork(const Operation& operation);
  /// The device operation that has been ready for longest, or null.
  OperationPtr oldestRunning();
  unsigned workerCount() const { return workerCount_.load(std::memory_order_relaxed); }
  /// A running launch follows it from one run of blocks to the next.
  void setWorkerCount(unsigned workers) { workerCount_ = workers; }
  /// From now on the workers share one operation at a time, so that stopping it stops them all.
  void runOneAtATime() { isOneAtATime_ = true; }

  /// Called when an operation throws or no worker can be started. The work cannot go on, so it must end the process.
  std::function<void(const std::exception&)> onFailure;

  uint64_t era() const { return standstill_.era; }
  void noteProgress() { ++standstill_.era; }
  /// `operation` has only repeated itself since era `since` began. Returns whether nothing can change that.
  bool isDeadlocked(const Operation& operation, uint64_t since, Helpers helpers);
  /// Whether only the host, or time, can change anything, and that has been so for a moment.
  bool isStalled();
  /// The host has only waited or polled since era `since` began, so a stall in that era is a deadlock.
  void giveUpOnHost(uint64_t since, std::vector<HostActivity> threads);
  /// What the host was doing, if it has been given up in this era.
  std::vector<HostActivity> idleHost();

  /// Called over and over during a stall.
  std::function<void()> onStall;

 private:
  struct Sleeper {
    std::condition_variable wake;
    bool isCalled = false;
  };
  /// Host functions may block, so they have a thread of their own. An idle thread first watches for a moment, and then
  /// sleeps.
  struct Pool {
    std::deque<OperationPtr> ready;
    std::vector<std::thread> threads;
    unsigned busy = 0;
    unsigned watching = 0;  ///< Less those that have been called.
    std::atomic<unsigned> callsToWatchers = 0;
    std::vector<Sleeper*> sleepers;  ///< The last is called first, as its caches are the warmest.
    unsigned waking = 0;
    unsigned callsToPassOn = 0;  ///< Waking a thread takes time, so those that have woken help with that.
    // While operations have few workers because they should be short, one sleeper wakes to see whether they are.
    bool wantsPatrol = false;
    bool hasPatrol = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  Pool& poolOf(const Operation& operation) { return operation.kind == Operation::Kind::HostFunction ? host_ : device_; }
  void enqueue(const OperationPtr& operation);
  void dequeue(Operation& operation);
  void rouse(Pool& pool, unsigned wanted);
  void runHere(Lock& lock, const OperationPtr& operation);
  OperationPtr findOpen(Pool& pool);
  void readmitOthers();
  void serve(Pool& pool);
  [[noreturn]] void abandon(const std::exception& error) const;
  void watch(Lock& lock, Pool& pool);
  void sleep(Lock& lock, Pool& pool);
  void allotWorkers(Operation& operation);
  void widenOverdue(Pool& pool);
  void takeTurn(Lock& lock, const OperationPtr& operation);
  void complete(Lock& lock, OperationPtr operation);

  std::atomic<unsigned> workerCount_;
  Observers<OperationObserver> observers_;
  std::mutex mutex_;
  std::condition_variable completed_;
  Pool device_;
  Pool host_;
  Standstill standstill_;
  OperationPtr alone_;            ///< While there is one, no other device operation has a turn.
  unsigned runBySubmitters_ = 0;  ///< Brief operations that are under way.
  uint64_t submitted_ = 0;
  uint64_t pending_ = 0;
  uint64_t yields_ = 0;
  bool stopping_ = false;
  bool isOneAtATime_ = false;
};

}  // namespace cudaemu::emulator
