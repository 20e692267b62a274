#include "emulator/scheduling/stalemate.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {
namespace {

/// The compiler's thread and the one that shows progress never touch the program's memory.
size_t countThreads() {
  std::error_code error;
  size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name != "cudaemu-jit" && name != "cudaemu-pulse") ++count;
  }
  return error ? SIZE_MAX : count;
}

}  // namespace

void Stalemate::noteCaller() {
  thread_local const pid_t self = gettid();
  callers_.insert(self);
}

bool Stalemate::isReached(const Operation& operation, uint64_t since, Helpers helpers, size_t ownThreads) {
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

bool Stalemate::areGone(Helpers helpers, size_t ownThreads) {
  if (helpers == Helpers::Anyone) return false;
  if (helpers == Helpers::HostThreads) return countThreads() <= awaited.size() + ownThreads;
  std::erase_if(callers_, [](pid_t thread) { return tgkill(getpid(), thread, 0) != 0; });
  return callers_.size() <= awaited.size();
}

}  // namespace cudaemu::emulator
