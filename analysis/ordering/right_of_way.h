#pragma once

#include <chrono>
#include <deque>
#include <mutex>

namespace cudaemu::analysis {

/// Host threads can pass word to each other by a plain store, which nothing shows. So what one has learnt must count
/// for all. This keeps that from hiding races: a thread that is about to learn something first gives way to the others,
/// and what they do meanwhile cannot have followed from it. A GPU could be as slow, so no correct program is accused.
class RightOfWay {
 public:
  /// Returns when the program's other threads all wait for something, or patience runs out. Threads leave in the order
  /// in which they came.
  void giveWay();

 private:
  std::mutex mutex_;
  std::deque<int> waiting_;
  // For the whole process. A thread that spins or polls would otherwise hold up every wait.
  std::chrono::nanoseconds patienceWithRunners_ = std::chrono::milliseconds(200);
  std::chrono::nanoseconds patienceWithSleepers_ = std::chrono::milliseconds(1200);
  uint64_t timesAlone_ = 0;
};

}  // namespace cudaemu::analysis
