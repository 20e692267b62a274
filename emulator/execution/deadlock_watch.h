#pragma once

#include <chrono>
#include <map>

#include "emulator/execution/spin_probe.h"

namespace cudaemu::emulator {

class Cluster;
class Grid;

/// Decides whether a launch's spinning will ever end. Time only says when to look; the verdict rests on counts.
class DeadlockWatch {
 public:
  enum class Verdict : uint8_t {
    Moving,
    Stalled,  ///< Only the host, or time, can change anything.
    Deadlocked,
  };

  /// A cluster has finished.
  void noteProgress() { isProbing_ = hasWaited_ = false; }
  /// A cluster has ended a turn waiting. `peers` is how many are resident, or 0 if more can start.
  Verdict judge(Grid& launch, Cluster& cluster, size_t peers);

 private:
  using Clock = std::chrono::steady_clock;
  struct Subject {
    std::shared_ptr<SpinProbe> probe;
    uint64_t round = 0;
    uint64_t era = 0;    ///< The scheduler's, when it last began to count repeats.
    uint64_t skips = 0;  ///< Likewise.
    unsigned quietTurns = 0;
    bool isStuck = false;
  };

  bool isTimeToLook(bool mayPoll);
  bool isProbed(Grid& launch, Cluster& cluster);
  Verdict outwait(Grid& launch);

  bool hasWaited_ = false;
  bool isProbing_ = false;
  /// Probing is slow, so each round begins with one cluster, and takes in the rest once that has a turn with no news.
  const Cluster* scout_ = nullptr;
  bool isSuspicious_ = false;
  Clock::time_point lookAt_;
  Clock::time_point latestNews_;
  Clock::duration patience_ = std::chrono::milliseconds(50);
  uint64_t round_ = 0;
  uint64_t era_ = 0;
  size_t stuck_ = 0;
  Helpers helpers_ = Helpers::None;
  bool dependsOnTime_ = false;
  uint64_t skips_ = 0;       ///< Of the launch's clocks.
  unsigned quietSkips_ = 0;  ///< Those since the latest news.
  std::map<const Cluster*, Subject> subjects_;
};

}  // namespace cudaemu::emulator
