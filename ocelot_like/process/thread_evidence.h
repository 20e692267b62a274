#pragma once

#include <chrono>
#include <set>

#include "emulator/scheduling/standstill.h"
#include "ocelot_like/process/thread_sample.h"

namespace cudaemu::process {

/// What has been seen of one of the program's threads in a series of looks.
class ThreadEvidence {
 public:
  using Clock = std::chrono::steady_clock;

  void look(emulator::ThreadId thread);
  /// It has asked whether work is done, and that is not.
  void noteQuery(const emulator::HostStack& caller);

  emulator::HostActivity activity(Clock::duration recently) const;
  bool hasRun(Clock::duration recently) const { return latestRun_ > Clock::now() - recently; }
  bool hasBeenInSystemCall() const { return hasBeenInSystemCall_; }
  const ThreadSample& latest() const { return latest_; }

 private:
  int64_t firstCpuTime_ = -1;
  int64_t cpuTime_ = 0;
  Clock::time_point latestRun_;
  Clock::time_point latestQuery_;
  Clock::time_point latestWaitForInput_;
  int64_t queries_ = 0;
  emulator::HostStack queryStack_;
  size_t samples_ = 0;
  std::set<size_t> states_;
  bool hasBeenInSystemCall_ = false;
  ThreadSample latest_;
};

}  // namespace cudaemu::process
