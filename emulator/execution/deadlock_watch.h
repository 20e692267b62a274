#pragma once

#include <chrono>
#include <map>
#include <unordered_set>
#include <utility>

#include "emulator/scheduling/scheduler.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {

class Cluster;
class Warp;
struct Flow;

/// Sees each instruction that a cluster executes, and notices when none of them meets a new value any more.
class SpinProbe {
 public:
  /// False once it has seen so many values that the cluster is plainly at work.
  bool observe(Warp& warp, const Site& site);
  bool isOverwhelmed() const { return seen_.size() > kMostValues; }
  bool isRepeating() const { return repeats_ > kLeastRepeats + kRepeatsPerValue * seen_.size(); }
  /// Whether it has met a new value since this was last asked.
  bool takeNews() { return std::exchange(hasNews_, false); }
  void restartCount() { repeats_ = 0; }

  Helpers helpers = Helpers::None;    ///< Who could change what it reads.
  std::map<const Warp*, Poll> polls;  ///< Each warp's latest read.

 private:
  static constexpr size_t kMostValues = 8192;
  static constexpr size_t kLeastRepeats = 1024;
  static constexpr size_t kRepeatsPerValue = 32;

  void noteRead(Warp& warp, const Site& site);

  std::unordered_set<uint64_t> seen_;
  uint64_t repeats_ = 0;
  bool hasNews_ = false;
  const DecodedRoutine* routine_ = nullptr;
  const Flow* flow_ = nullptr;
  std::vector<uint32_t> registers_;
};

/// Decides whether a launch's spinning will ever end. Time only says when to look; the verdict rests on counts.
class DeadlockWatch {
 public:
  /// A cluster has finished.
  void noteProgress() { isProbing_ = hasWaited_ = false; }
  /// A cluster has ended a turn waiting. `peers` is how many are resident, or 0 if more can start.
  bool isDeadlocked(Launch& launch, Cluster& cluster, size_t peers);

 private:
  using Clock = std::chrono::steady_clock;
  struct Subject {
    std::shared_ptr<SpinProbe> probe;
    uint64_t round = 0;
    uint64_t era = 0;  ///< The scheduler's, when it last began to count repeats.
    bool isStuck = false;
  };

  bool isTimeToLook(bool mayPoll);

  bool hasWaited_ = false;
  bool isProbing_ = false;
  /// Probing is slow, so each round begins with one cluster, and takes in the rest once that has a turn with no news.
  const Cluster* scout_ = nullptr;
  bool isSuspicious_ = false;
  Clock::time_point lookAt_;
  Clock::duration patience_ = std::chrono::milliseconds(50);
  uint64_t round_ = 0;
  uint64_t era_ = 0;
  size_t stuck_ = 0;
  Helpers helpers_ = Helpers::None;
  std::map<const Cluster*, Subject> subjects_;
};

}  // namespace cudaemu::emulator
