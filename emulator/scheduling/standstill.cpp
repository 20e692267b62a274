#include "emulator/scheduling/standstill.h"

#include <algorithm>
#include <utility>

#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

void Standstill::noteCaller() { callers_.insert(thisThread()); }

bool Standstill::isReached(const Operation& operation, uint64_t since, Helpers helpers, size_t ownThreads) {
  if (since != era) return false;
  if (std::exchange(stalledEra_, since) != since) stalled_.clear();
  stalled_[&operation] = helpers;
  if (stalled_.size() != runnable || awaited.empty() || std::ranges::any_of(awaited, &Operation::isComplete))
    return false;
  for (const auto& entry : stalled_) helpers = std::max(helpers, entry.second);
  if (!areGone(helpers, ownThreads)) return false;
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
