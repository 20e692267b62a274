#include "emulator/scheduling/standstill.h"

#include <algorithm>
#include <utility>

#include "emulator/host/clock.h"
#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

void Standstill::noteCaller() { callers_.insert(thisThread()); }

bool Standstill::isStalled() const {
  constexpr int64_t kMoment = 200'000'000;
  return stillEra_ == era && steadyNanoseconds() - stillSince_ > kMoment;
}

bool Standstill::isReached(const Operation& operation, uint64_t since, Helpers helpers, size_t ownThreads) {
  if (since != era) return false;
  if (std::exchange(stalledEra_, since) != since) stalled_.clear();
  stalled_[&operation] = helpers;
  if (stalled_.size() != runnable || std::ranges::any_of(awaited, &Operation::isComplete)) return false;
  if (std::exchange(stillEra_, since) != since) stillSince_ = steadyNanoseconds();
  for (const auto& entry : stalled_) helpers = std::max(helpers, entry.second);
  if (since == abandonedEra && helpers != Helpers::Anyone) return true;
  if (awaited.empty() || !areGone(helpers, ownThreads)) return false;
  if (since == unaidedEra_) return true;
  // The host may have written something before it fell still, so all must look once more.
  unaidedEra_ = ++era;
  return false;
}

bool Standstill::areGone(Helpers helpers, size_t ownThreads) {
  if (helpers == Helpers::Anyone) return false;
  if (helpers == Helpers::HostThreads) return countActiveThreads() <= awaited.size() + ownThreads;
  std::erase_if(callers_, [](ThreadId thread) { return !isThreadAlive(thread); });
  return callers_.size() <= awaited.size();
}

}  // namespace cudaemu::emulator
