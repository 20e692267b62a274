#include "ocelot_like/process/thread_evidence.h"

#include <utility>

namespace cudaemu::process {

/// A thread that has not run since the last look has nothing new to show.
void ThreadEvidence::look(emulator::ThreadId thread) {
  const int64_t used = emulator::cpuNanosecondsOf(thread);
  if (firstCpuTime_ < 0) firstCpuTime_ = used;
  if (std::exchange(cpuTime_, used) == used) return;
  latestRun_ = Clock::now();
  const std::optional<ThreadSample> sample = ThreadSample::of(thread);
  if (!sample) return;
  ++samples_;
  states_.insert(sample->state);
  latest_ = *sample;
  hasBeenInSystemCall_ |= sample->isInSystemCall;
  if (sample->waitsForInput) latestWaitForInput_ = latestRun_;
}

void ThreadEvidence::noteQuery(const emulator::HostStack& caller) {
  ++queries_;
  latestQuery_ = Clock::now();
  queryStack_ = caller;
}

emulator::HostActivity ThreadEvidence::activity(Clock::duration recently) const {
  using enum emulator::HostActivity::Kind;
  constexpr int64_t kMostNanosecondsPerQuery = 500'000;
  const Clock::time_point lately = Clock::now() - recently;
  if (latestWaitForInput_ > lately) return {Sleeps, latest_.stack};
  if (latestQuery_ > lately && cpuTime_ - firstCpuTime_ < queries_ * kMostNanosecondsPerQuery)
    return {Queries, queryStack_};
  const bool repeats = samples_ >= 2 * states_.size() && samples_ != 0;
  if (latest_.waitsForThread && (samples_ == 1 || !hasRun(recently) || repeats)) return {Waits, latest_.stack};
  if (repeats && hasRun(recently)) return {Repeats, latest_.stack};
  return {latest_.isInSystemCall ? Sleeps : Works, latest_.stack};
}

}  // namespace cudaemu::process
