#include "emulator/execution/deadlock_watch.h"

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator {
namespace {

/// A warp that sleeps gets only a little way in each turn.
constexpr unsigned kLeastQuietTurns = 8;
/// Longer than a 32-bit clock takes to go round.
constexpr std::chrono::milliseconds kLongestRealWait{4500};
/// Each is four times the last, from a second to three days.
constexpr unsigned kMostSkips = 10;

void attach(Cluster& cluster, const std::shared_ptr<SpinProbe>& probe) {
  for (Block& block : cluster.blocks()) {
    for (Warp& warp : block.warps()) warp.probe = probe;
  }
}

}  // namespace

/// A kernel that cannot poll is nearly always just long.
bool DeadlockWatch::isTimeToLook(bool mayPoll) {
  const Clock::time_point now = Clock::now();
  if (!std::exchange(hasWaited_, true)) lookAt_ = now + patience_ * (mayPoll ? 1 : 16);
  if (now < lookAt_) return false;
  patience_ = std::min<Clock::duration>(2 * patience_, std::chrono::seconds(2));
  ++round_;
  helpers_ = Helpers::None;
  scout_ = nullptr;
  isSuspicious_ = dependsOnTime_ = false;
  return isProbing_ = true;
}

/// Whether a probe has seen the cluster's last turn. If not, one may see its next.
bool DeadlockWatch::isProbed(Grid& launch, Cluster& cluster) {
  Scheduler& scheduler = launch.device().machine.scheduler;
  Subject& subject = subjects_[&cluster];
  if (subject.probe && subject.round == round_ && subject.probe->isOverwhelmed()) noteProgress();
  if (!isProbing_ && !isTimeToLook(launch.program().polls)) {
    if (std::exchange(subject.probe, nullptr)) attach(cluster, nullptr);
    scheduler.noteProgress();
    return false;
  }
  if (subject.round == round_) return true;
  if (scout_ != nullptr && !isSuspicious_) {
    if (std::exchange(subject.probe, nullptr)) attach(cluster, nullptr);
    return false;
  }
  if (scout_ == nullptr) scout_ = &cluster;
  subject = {std::make_shared<SpinProbe>(), round_};
  attach(cluster, subject.probe);
  scheduler.noteProgress();
  return false;
}

/// Nothing but time can end the wait. A back-off and a time-out look alike, so the clocks run ahead to tell them apart.
DeadlockWatch::Verdict DeadlockWatch::outwait(Grid& launch) {
  if (!dependsOnTime_ || quietSkips_ == kMostSkips) return Verdict::Deadlocked;
  if (Clock::now() - latestNews_ < kLongestRealWait) return Verdict::Stalled;
  launch.skipTime(uint64_t{1'000'000'000} << 2 * quietSkips_++);
  ++skips_;
  stuck_ = 0;
  return Verdict::Moving;
}

DeadlockWatch::Verdict DeadlockWatch::judge(Grid& launch, Cluster& cluster, size_t peers) {
  if (!isProbed(launch, cluster)) return Verdict::Moving;
  Scheduler& scheduler = launch.device().machine.scheduler;
  Subject& subject = subjects_[&cluster];
  SpinProbe& probe = *subject.probe;
  // Whatever is new anywhere may be what this cluster waits for, so it must then repeat itself afresh.
  if (probe.takeNews() || cluster.isPaced()) {
    scheduler.noteProgress();
    latestNews_ = Clock::now();
    subject.quietTurns = quietSkips_ = 0;
  } else {
    isSuspicious_ = true;
    ++subject.quietTurns;
  }
  if (probe.polls.empty() && launch.device().machine.timeoutSeconds > 0) return Verdict::Moving;  // A plain loop.
  if (std::exchange(era_, scheduler.era()) != era_) stuck_ = 0;
  const bool isLater = std::exchange(subject.skips, skips_) != skips_;
  if (std::exchange(subject.era, era_) != era_ || isLater) {
    if (probe.helpers != Helpers::None || isLater) probe.restartCount();
    subject.isStuck = false;
  }
  if (!probe.isRepeating() || subject.quietTurns < kLeastQuietTurns) return Verdict::Moving;
  dependsOnTime_ = dependsOnTime_ || probe.dependsOnTime();
  if (probe.helpers == Helpers::None) return probe.dependsOnTime() ? outwait(launch) : Verdict::Deadlocked;
  if (!std::exchange(subject.isStuck, true)) ++stuck_;
  helpers_ = std::max(helpers_, probe.helpers);
  if (stuck_ != peers) return Verdict::Moving;
  if (scheduler.isDeadlocked(launch, era_, helpers_)) return outwait(launch);
  return scheduler.isStalled() ? Verdict::Stalled : Verdict::Moving;
}

}  // namespace cudaemu::emulator
