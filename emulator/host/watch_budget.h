#pragma once

#include <algorithm>
#include <atomic>

#include "emulator/host/clock.h"

namespace cudaemu::emulator {

/// The time that watching the host may take: a quarter of the time that passes, and a little saved up.
class WatchBudget {
 public:
  /// Takes from the budget the time that passes while it lives.
  class Charge {
   public:
    Charge(WatchBudget& budget, int64_t weight) : budget_(budget), weight_(weight) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() { budget_.spend(weight_ * std::min(steadyNanoseconds() - start_, kLongestCharge)); }

   private:
    WatchBudget& budget_;
    int64_t weight_;
    int64_t start_ = steadyNanoseconds();
  };

  void spend(int64_t nanoseconds) {
    const int64_t now = steadyNanoseconds();
    fullAt_ = std::min(std::max(fullAt_.load(), now) + kShare * nanoseconds, now + 2 * kShare * kSavings);
  }
  bool isSpent() const { return owed() >= kSavings; }
  bool isAmple() const { return owed() < kSavings / 2; }

 private:
  /// A longer stay has made a finding, or lost its core. That should not blind the watch.
  static constexpr int64_t kLongestCharge = 1'000'000;
  static constexpr int64_t kShare = 4;
  static constexpr int64_t kSavings = 30'000'000;

  int64_t owed() const { return (fullAt_ - steadyNanoseconds()) / kShare; }

  std::atomic<int64_t> fullAt_ = 0;
};

}  // namespace cudaemu::emulator
