#pragma once

#include <mutex>

#include "emulator/host/clock.h"
#include "emulator/host/threads.h"

namespace cudaemu::emulator {

/// Shorter work gains less from a second worker than it costs to move its data between their caches.
inline constexpr int64_t kLeastSharedNanoseconds = 120'000;

/// Sleeping and waking take longer than a small launch, so a thread that expects news soon first looks for it a while.
template <class Condition>
bool comesSoon(Condition condition, int64_t nanoseconds = 20'000) {
  if (condition()) return true;
  for (const int64_t end = steadyNanoseconds() + nanoseconds; steadyNanoseconds() < end;) {
    relaxCore();
    if (condition()) return true;
  }
  return false;
}

/// For a lock that is held only briefly.
inline void acquire(std::unique_lock<std::mutex>& lock) {
  if (!comesSoon([&] { return lock.try_lock(); })) lock.lock();
}

}  // namespace cudaemu::emulator
