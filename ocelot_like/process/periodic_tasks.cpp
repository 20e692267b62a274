#include "ocelot_like/process/periodic_tasks.h"

#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "emulator/execution/grid.h"
#include "emulator/host/signals_blocked.h"
#include "emulator/host/threads.h"
#include "emulator/program/image.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/process/reporter.h"

namespace cudaemu::process {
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

PeriodicTasks::PeriodicTasks(const config::Configuration& configuration, Reporter& reporter,
                             emulator::Scheduler& scheduler)
    : configuration_(configuration),
      reporter_(reporter),
      scheduler_(scheduler),
      mostWorkers_(scheduler.workerCount()),
      line_(configuration, run::ProgressLine::Audience::Terminal) {
  if (table_ != nullptr) tellLauncher(true, {});
  if (!reporter.savesFiles() && !line_.isEnabled()) return;
  const emulator::SignalsBlocked blocked;
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error&) {  // Results and verdicts do not need it.
  }
}

void PeriodicTasks::run() {
  emulator::nameThisThread(emulator::kPeriodicThread);
  for (std::unique_lock lock(mutex_); !wake_.wait_for(lock, run::kPollInterval, [&] { return stops_; });) {
    try {
      runOnce();
    } catch (const std::bad_alloc&) {  // The next round tries again.
    }
  }
}

void PeriodicTasks::runOnce() {
  reporter_.saveChanges();
  if (!reporter_.hasLauncher())
    return line_.show({reporter_.launches(), reporter_.findings(), 1, activityOf(scheduler_)});
  if (table_ == nullptr) return;
  if (table_->isAbandoned()) std::raise(SIGKILL);
  tellLauncher(reporter_.launches() != launchesTold_ || !scheduler_.isIdle(), activityOf(scheduler_));
}

void PeriodicTasks::tellLauncher(bool isBusy, std::string_view activity) {
  const uint64_t launches = reporter_.launches();
  table_->publish(launches - std::exchange(launchesTold_, launches), isBusy, activity);
  if (configuration_.workers == 0) scheduler_.setWorkerCount(std::min(mostWorkers_, table_->shareOfCores()));
  if (table_->hasProgressLine()) run::expectProgressLine();
}

void PeriodicTasks::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stops_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
  if (table_ != nullptr) tellLauncher(false, {});
  line_.erase();
}

}  // namespace cudaemu::process
