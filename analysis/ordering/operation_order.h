#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "analysis/ordering/past.h"
#include "analysis/ordering/right_of_way.h"
#include "emulator/tool/code.h"
#include "emulator/tool/operations.h"

namespace cudaemu::analysis {

/// Operations are sorted into chains, each in order. A `Clock` holds a chain as it would a block, and says how many of
/// its operations are known to have ended.
struct Link {
  bool isIn(const Clock& clock) const { return clock.lanesAt(chain, {}, index) != 0; }
  bool operator==(const Link&) const = default;

  uint32_t chain = 0;
  Time index = 0;
};

/// What is remembered of an operation.
struct OrderedOperation {
  bool isIn(const Clock& other) const { return link.isIn(other); }
  /// With what waits for a value and the device's own work before it have turned out to follow, so far.
  void addTo(Clock& other) const {
    other.join(clock);
    for (const auto& predecessor : unsettled) other.join(predecessor->clock);
  }
  /// Its predecessors must have ended.
  void settle() {
    for (const auto& predecessor : std::exchange(unsettled, {})) clock.join(predecessor->clock);
    isSettled = true;
  }

  Clock clock;  ///< Itself included.
  Link link;    ///< A marker or a `DeviceWork` is in no chain, and passes on a predecessor's.
  emulator::Operation::Kind kind{};
  uint64_t stream = 0;
  uint64_t serial = 0;
  emulator::HostStack caller;
  std::weak_ptr<emulator::Image> image;
  const emulator::Kernel* kernel = nullptr;  ///< Valid while `image` is.
  /// What an open launch followed as its blocks started, and as they triggered its dependents.
  std::shared_ptr<const Past> atStart{};
  std::shared_ptr<const Past> atTrigger{};
  /// What a launch has released at each of its flags in host memory. The host check keeps it, unless they are too many.
  std::map<uint64_t, Clock> releasedToHost{};
  bool hasTooManyFlags = false;
  bool isFromDevice = false;      ///< A `DeviceWork` submitted it.
  bool isPageableUpload = false;  ///< Its call blocks, so it is easily taken to have ended.
  bool isSettled = true;  ///< Not yet for an open launch, a wait for a value, device work, or what follows those.
  std::vector<std::shared_ptr<OrderedOperation>>
      unsettled{};  ///< The predecessors that were not, when it was submitted.
};

using OrderedOperationPtr = std::shared_ptr<OrderedOperation>;

inline OrderedOperationPtr stepOf(const emulator::Operation& operation) {
  return std::static_pointer_cast<OrderedOperation>(operation.note);
}

/// Finds each operation a chain whose end it follows. Any such chain is right; few chains keep the clocks small.
class Chains {
 public:
  /// It tries the chain that the step names first.
  void add(OrderedOperation& step) {
    step.link = extend(step.clock, step.link.chain);
    step.clock.join(Clock(step.link.chain, step.link.index + 1, {}));
  }

 private:
  Link extend(const Clock& clock, uint32_t likeliest) {
    constexpr unsigned kMostTries = 8;
    const auto count = static_cast<uint32_t>(lengths_.size());
    for (uint32_t tries = 0, chain = likeliest; count != 0 && tries < kMostTries; ++tries, chain = next_++ % count) {
      Time& length = lengths_[chain];
      if (length != UINT32_MAX && Link{chain, length - 1}.isIn(clock)) return {chain, length++};
    }
    lengths_.push_back(1);
    return {count, 0};
  }

  std::vector<Time> lengths_;
  uint32_t next_ = 0;
};

/// Keeps the order among operations and host threads, for the checks that come after it among the tools.
class OperationOrder : public emulator::Tool {
 public:
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override;
  void onComplete(emulator::Operation& operation) override;
  void onHostWait(const emulator::Operation& operation) override;

  /// A host thread begins a wait, of whose end `onHostWait` will tell.
  void foreseeHostWait(const emulator::Operation& operation, bool (*isOnlyThread)());
  /// Whether the host can submit nothing more until it knows that the operation has ended.
  bool precedesAllToCome(const OrderedOperation& step) const { return awaited_ && step.isIn(awaited_->clock); }

  /// What all work follows that the host submits from now on.
  const Clock& past() const { return host_; }
  /// That, and what host functions may have told it.
  Clock knownToHost() const;

  RightOfWay rightOfWay;
  std::mutex mutex;  ///< Guards this, and every `OrderedOperation`.

 private:
  void watchForStart(emulator::HostCall& call);

  Chains chains_;
  OrderedOperationPtr awaited_;  ///< By the program's only thread.
  size_t unfinishedHostCalls_ = 0;
  Clock host_;       ///< One for all host threads, whose order among themselves we cannot see.
  Clock hostCalls_;  ///< The host functions that have begun.
};

}  // namespace cudaemu::analysis
