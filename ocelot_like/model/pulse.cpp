#include "ocelot_like/model/pulse.h"

#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <utility>

#include "analysis/findings/text.h"
#include "analysis/source/names.h"
#include "emulator/code/image.h"
#include "emulator/execution/launch.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/scheduling/signals_blocked.h"
#include "ocelot_like/model/reporter.h"

namespace cudaemu::model {
namespace {

std::string activityOf(emulator::Scheduler& scheduler) {
  constexpr size_t kLongestName = 60;
  const auto launch = std::dynamic_pointer_cast<emulator::Launch>(scheduler.oldestRunning());
  if (!launch) return {};
  return fmt::format("{}() at {:.0f}% of its blocks",
                     analysis::clipped(analysis::functionName(launch->kernel().name()), kLongestName),
                     100 * launch->shareDone());
}

}  // namespace

Pulse::Pulse(const config::Configuration& configuration, Reporter& reporter, emulator::Scheduler& scheduler)
    : configuration_(configuration),
      reporter_(reporter),
      scheduler_(scheduler),
      mostWorkers_(scheduler.workerCount()),
      line_(configuration, config::ProgressLine::Audience::Terminal) {
  if (roster_ != nullptr) tellLauncher(true, {});
  if (!reporter.savesFiles() && !line_.isEnabled()) return;
  const emulator::SignalsBlocked blocked;
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): results and verdicts do not need it.
  }
}

void Pulse::run() {
  pthread_setname_np(pthread_self(), "cudaemu-pulse");
  for (std::unique_lock lock(mutex_); !wake_.wait_for(lock, config::kPulse, [&] { return stops_; });) {
    try {
      beat();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next beat tries again.
    }
  }
}

void Pulse::beat() {
  reporter_.saveChanges();
  if (!reporter_.hasLauncher())
    return line_.show({reporter_.launches(), reporter_.findings(), 1, activityOf(scheduler_)});
  if (roster_ == nullptr) return;
  if (roster_->isAbandoned()) std::raise(SIGKILL);
  tellLauncher(reporter_.launches() != launchesTold_ || !scheduler_.isIdle(), activityOf(scheduler_));
}

void Pulse::tellLauncher(bool isBusy, std::string_view activity) {
  const uint64_t launches = reporter_.launches();
  roster_->publish(launches - std::exchange(launchesTold_, launches), isBusy, activity);
  if (configuration_.workers == 0) scheduler_.setWorkerCount(std::min(mostWorkers_, roster_->shareOfCores()));
  if (roster_->hasProgressLine()) config::expectProgressLine();
}

void Pulse::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stops_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
  if (roster_ != nullptr) tellLauncher(false, {});
  line_.erase();
}

}  // namespace cudaemu::model
