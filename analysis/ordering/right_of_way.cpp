#include "analysis/ordering/right_of_way.h"

#include <map>
#include <thread>

#include "emulator/tool/host_watch.h"

namespace cudaemu::analysis {
namespace {

using namespace std::chrono_literals;
using emulator::OtherThread;

constexpr auto kLongestForRunners = 50ms;
/// A thread that has stopped more often than this during one stay is polling.
constexpr uint64_t kMostPauses = 8;

}  // namespace

void RightOfWay::giveWay() {
  constexpr uint64_t kAlwaysLook = 256;
  constexpr uint64_t kLookEvery = 64;
  std::unique_lock lock(mutex_);
  if (patienceWithRunners_ <= 0ns || (timesAlone_ > kAlwaysLook && ++timesAlone_ % kLookEvery != 0)) return;
  const emulator::ThreadId self = emulator::thisThread();
  waiting_.push_back(self);
  std::map<emulator::ThreadId, uint64_t> pausesAtFirst;
  std::chrono::nanoseconds spentOnRunners{};
  for (unsigned quietLooks = 1; patienceWithRunners_ > 0ns;) {
    const auto start = std::chrono::steady_clock::now();
    const bool isFirst = waiting_.front() == self;
    bool hasRunner = false;
    bool hasSleeper = false;
    if (isFirst) {
      const std::vector<OtherThread> others = emulator::otherThreads();
      timesAlone_ = others.empty() ? timesAlone_ + 1 : 0;
      if (others.empty()) break;
      for (const auto& [id, state, pauses] : others) {
        if (std::ranges::count(waiting_, id) != 0) continue;
        const bool polls = pauses - pausesAtFirst.try_emplace(id, pauses).first->second > kMostPauses;
        hasRunner |= state == OtherThread::State::Running && spentOnRunners < kLongestForRunners;
        hasSleeper |= state == OtherThread::State::Sleeping && !polls && patienceWithSleepers_ > 0ns;
      }
      // A thread that was busy a moment ago may only be waiting for a lock.
      quietLooks = hasRunner || hasSleeper ? 0 : quietLooks + 1;
    }
    if (quietLooks < 2) {
      lock.unlock();
      std::this_thread::sleep_for(hasSleeper && !hasRunner ? 2ms : 200us);
      lock.lock();
    }
    const auto spent = std::chrono::steady_clock::now() - start;
    if (isFirst) (hasSleeper ? patienceWithSleepers_ : patienceWithRunners_) -= spent;
    if (hasRunner) spentOnRunners += spent;
    if (quietLooks == 2) break;
  }
  std::erase(waiting_, self);
}

}  // namespace cudaemu::analysis
