#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "emulator/host/host_stack.h"

namespace cudaemu::emulator {

/// A piece of device work. It starts when its predecessors have completed; streams, events and graphs only say which
/// those are. By itself it is a marker that does nothing.
class Operation {
 public:
  enum class Kind : uint8_t { Marker, Launch, Copy, Fill, Task, HostFunction, Allocate, Free };

  explicit Operation(Kind which = Kind::Marker, const HostStack& from = {}) : kind(which), caller(from) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  bool isComplete() const { return complete_.load(std::memory_order_acquire); }
  /// When it completed, in nanoseconds of the steady clock.
  int64_t completionTime() const { return completionTime_; }

  const Kind kind;
  std::shared_ptr<void> note;  ///< Its place in the order of operations, for the one tool that keeps that order.
  const HostStack caller;
  uint64_t stream = 0;  ///< For reports and traces only. The legacy default stream is 0.
  uint64_t serial = 0;  ///< Counts submissions from 1.

 protected:
  enum class Progress : uint8_t {
    Exhausted,  ///< What remains, if anything, is in other workers' hands.
    Waiting,    ///< Work remains, but other operations should have a turn.
  };

  /// Whether it takes less time than waking a worker, and never waits. The submitter may then do it.
  virtual bool isBrief() const { return false; }
  /// How many workers could share the work. It is asked again after `Waiting`.
  virtual unsigned parallelism() const { return 1; }
  /// A guess at how long one worker would take. Short work goes to fewer workers, until it proves to be longer.
  virtual std::optional<int64_t> expectedNanoseconds() const { return std::nullopt; }
  /// Whether no other device work may run from its `begin` to its end. It must not wait for any.
  virtual bool runsAlone() const { return false; }
  /// Called before any `work`.
  virtual void begin() {}
  /// Workers call it concurrently, up to `parallelism`, until each finds it exhausted.
  virtual Progress work() { return Progress::Exhausted; }
  /// Asked after all `work`: whether it must begin again. Only one that runs alone may.
  virtual bool beginsAgain() { return false; }
  /// Called once, after all `work`.
  virtual void finish() {}

 private:
  friend class Scheduler;

  // The scheduler's lock guards these.
  std::vector<std::shared_ptr<Operation>> successors_;
  unsigned blockers_ = 0;
  unsigned workers_ = 0;
  unsigned maxWorkers_ = 1;
  int64_t widensAt_ = 0;  ///< If it has fewer workers than it could use, the time at which it gets them all.
  uint64_t turnsYielded_ = 0;
  bool begun_ = false;
  bool isQueued_ = false;
  bool isAwaited_ = false;
  int64_t completionTime_ = 0;
  std::atomic<bool> complete_ = false;
};

using OperationPtr = std::shared_ptr<Operation>;

class OperationObserver {
 public:
  virtual ~OperationObserver() = default;
  /// `predecessors` includes those that have finished.
  virtual void onSubmit(Operation& /*operation*/, std::span<const OperationPtr> /*predecessors*/) {}
  virtual void onComplete(Operation& /*operation*/) {}
  /// The calling host thread has learnt that `operation` is complete.
  virtual void onHostWait(const Operation& /*operation*/) {}
};

}  // namespace cudaemu::emulator
