#include "ocelot_like/libraries/nccl/lookout.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "emulator/host/clock.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/libraries/mpi/mpi.h"
#include "ocelot_like/libraries/nccl/known_ranks.h"
#include "ocelot_like/libraries/nccl/relatives.h"
#include "ocelot_like/process/emulation.h"

namespace cudaemu::nccl {
namespace {

using emulator::steadyNanoseconds;

constexpr int kLooksAtOnce = 16;

/// An older question has been settled, and an older answer is that of a process which has stopped or ended.
bool isFresh(int64_t time) { return steadyNanoseconds() - time < 3 * kSecond; }

struct Sighting {
  Pace pace;
  std::string action{};
  emulator::HostStack stack{};
};

Sighting sightingOf(emulator::ThreadId thread, const process::ThreadEvidence& evidence) {
  using Kind = emulator::HostActivity::Kind;
  const std::chrono::nanoseconds recently(patience() / 2);
  if (const auto call = mpi::blockingCallOf(thread)) {
    return {steadyNanoseconds() - call->since > recently.count() ? Pace::Waits : Pace::Works,
            fmt::format("waits in {}", call->name),
            {call->name, {call->returnAddress}, 1}};
  }
  const process::ThreadSample& sample = evidence.latest();
  // MPI's own threads run event loops.
  if (sample.waitsForEvents && thread != getpid()) return {Pace::Waits};
  if (sample.waitsForRelative && !evidence.hasRun(recently))
    return {Pace::Waits, "waits for another process", sample.stack};
  const auto [kind, stack] = evidence.activity(recently);
  if (kind == Kind::Waits) return {Pace::Waits, "waits for a thread or the device", stack};
  if (kind == Kind::Repeats) return {evidence.hasBeenInSystemCall() ? Pace::Dozes : Pace::Waits, "polls", stack};
  return {Pace::Works};
}

class Lookout {
 public:
  void operator()() {
    Statuses own = KnownRanks::only().all();
    std::erase_if(own, [](const auto& each) { return each->process != getpid(); });
    if (std::ranges::none_of(own, [](const auto& each) { return isFresh(each->askedAt); })) return startAgain();
    const Sighting host = look();
    if (!host.action.empty()) place_ = host;
    for (const auto& each : own) {
      if (each->mustTell && each->culprit == 0) each->tell(place_.action, place_.stack);
      each->pace = host.pace;
      each->answeredAt = steadyNanoseconds();
    }
  }

 private:
  void startAgain() {
    threads_.clear();
    since_ = steadyNanoseconds();
  }

  /// The pace is that of the liveliest thread, and the place that of the first which has one.
  Sighting look() {
    emulator::Scheduler& scheduler = device::machine().scheduler;
    if (std::exchange(era_, scheduler.era()) != era_ || !(scheduler.isIdle() || scheduler.isStalled())) {
      startAgain();
      return {Pace::UsesDevice};
    }
    const std::vector<emulator::ThreadId> threads = emulator::programThreads();
    // It takes many looks to see that a loop repeats itself. Those at a thread that sleeps cost nothing.
    const int64_t end = steadyNanoseconds() + kSecond / 20;
    for (int round = 0; round < kLooksAtOnce && steadyNanoseconds() < end; ++round) {
      for (const emulator::ThreadId thread : threads) threads_[thread].look(thread);
    }
    Sighting host{Pace::Waits};
    for (const emulator::ThreadId thread : threads) {
      const Sighting seen = sightingOf(thread, threads_[thread]);
      host.pace = std::max(host.pace, seen.pace);
      if (host.action.empty()) host = {host.pace, seen.action, seen.stack};
    }
    if (steadyNanoseconds() - since_ < patience()) return {Pace::Works};
    if (host.pace == Pace::Works) startAgain();
    return host;
  }

  Sighting place_{Pace::Waits, "waits for input"};
  uint64_t era_ = 0;
  int64_t since_ = 0;
  std::map<emulator::ThreadId, process::ThreadEvidence> threads_;
};

}  // namespace

int64_t patience() {
  constexpr double kForEver = 1e8;
  const config::Configuration& settings = device::configuration();
  const double seconds = settings.hostPatience > 0 && !settings.debug ? settings.hostPatience : kForEver;
  return static_cast<int64_t>(std::min(seconds, kForEver) * kSecond);
}

void startLookout() {
  static constinit bool hasStarted = false;
  if (!std::exchange(hasStarted, true)) device::emulation().periodicTasks.alsoRun(Lookout());
}

Pace Inquiry::paceOf(const Statuses& ranks) {
  Pace pace = Pace::Waits;
  std::set<pid_t> processes;
  std::set<pid_t> watched;
  for (const auto& each : ranks) {
    each->askedAt = steadyNanoseconds();
    processes.insert(each->process);
    if (!isFresh(each->answeredAt)) continue;
    watched.insert(each->process);
    pace = std::max(pace, each->pace.load());
  }
  return areRelativesIdle(processes, watched) ? pace : std::max(pace, Pace::Works);
}

bool Inquiry::areRelativesIdle(const std::set<pid_t>& ranks, const std::set<pid_t>& watched) {
  std::set<pid_t> relatives;
  uint64_t ticks = 0;
  bool areWaiting = true;
  for (const Relative& each : relativesOf(ranks)) {
    if (watched.contains(each.process)) continue;
    relatives.insert(each.process);
    ticks += each.ticks;
    areWaiting = areWaiting && !willGoOn(each.process);
  }
  // A launcher wakes now and then.
  const int64_t now = steadyNanoseconds();
  const auto allowance = static_cast<uint64_t>(2 + (now - quietSince_) / kSecond);
  if (std::exchange(relatives_, relatives) != relatives || !areWaiting || ticks > ticks_ + allowance ||
      quietSince_ == 0) {
    quietSince_ = now;
    ticks_ = ticks;
  }
  return now - quietSince_ > patience();
}

}  // namespace cudaemu::nccl
