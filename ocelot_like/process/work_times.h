#pragma once

#include <map>
#include <mutex>
#include <unordered_set>

#include "emulator/tool/launch.h"

namespace cudaemu::process {

class Reporter;

/// Counts the launches that have run, and knows what they took and what is left. Thread-safe.
///
/// While any work is open, time is charged to the operation that completes next. So the sum is right even if work
/// overlaps, and it includes compilation and failed trials.
class WorkTimes final : public emulator::Tool {
 public:
  explicit WorkTimes(Reporter& reporter) : reporter_(reporter) {}

  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override;
  void onComplete(emulator::Operation& operation) override;

  // `running` may be null.

  /// "scale() at 40% of its blocks, 12 more queued, about 30 s left"
  std::string describeActivity(const emulator::Operation* running);
  /// Some lines on where the process's time went.
  std::string account(const emulator::Operation* running);
  /// What `--check-launches` would save, once repeated launches have taken so long. Otherwise nothing.
  std::string adviseOnRepeats(double leastSeconds);

 private:
  /// A kernel, a library's call, or all work of another kind.
  struct Entry {
    double seconds = 0;
    uint64_t queued = 0;  ///< Launches, as these all are.
    uint64_t launches = 0;
    std::unordered_set<size_t> arguments;  ///< Their hashes.
    uint64_t lastWithNewArguments = 0;
    double secondsSince = 0;
    double lastSeconds = 0;
    size_t lastShape = 0;  ///< The hash of that launch's dimensions, if it ran only once.
  };

  Entry& entryOf(const emulator::Operation& operation);
  std::optional<double> secondsLeft(const emulator::Launch& running);

  Reporter& reporter_;
  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  uint64_t open_ = 0;
  uint64_t queued_ = 0;
  double chargedUntil_ = 0;
  // The running launch, by its serial and its run, and when that run was first seen.
  std::pair<uint64_t, unsigned> watched_;
  double watchedSince_ = 0;
  double shareAtFirst_ = 0;
};

}  // namespace cudaemu::process
