#include "ocelot_like/process/periodic_tasks.h"

#include <csignal>
#include <utility>

#include "emulator/host/signals_blocked.h"
#include "emulator/host/threads.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/process/interruption.h"
#include "ocelot_like/process/reporter.h"
#include "ocelot_like/process/work_times.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/time_limit.h"

namespace cudaemu::process {

using Request = run::ProcessTable::Request;

PeriodicTasks::PeriodicTasks(const config::Configuration& configuration, Reporter& reporter,
                             emulator::Scheduler& scheduler, WorkTimes& times)
    : configuration_(configuration),
      reporter_(reporter),
      scheduler_(scheduler),
      times_(times),
      mostWorkers_(scheduler.workerCount()),
      line_(configuration, run::ProgressLine::Audience::Terminal) {
  if (table_ != nullptr) tellLauncher(true, {});
  {
    // A first wait looks up the C library's function, which takes the loader's lock. This thread holds that if a
    // library calls CUDA as it loads, and the new one would then block with `mutex_` locked.
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, std::chrono::seconds(0));
  }
  const emulator::SignalsBlocked blocked;
  try {
    thread_ = std::thread([this] { run(); });
    if (!configuration.debug) holdEndingSignals();
  } catch (const std::system_error&) {  // Results and verdicts do not need it.
  }
}

void PeriodicTasks::beforeEarlyEnd(std::function<void()> tell) {
  const std::scoped_lock lock(mutex_);
  tellWhatIsHeld_ = std::move(tell);
}

void PeriodicTasks::alsoRun(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  otherTask_ = std::move(task);
}

void PeriodicTasks::run() {
  emulator::beginOwnThread(emulator::kPeriodicThread);
  for (std::unique_lock lock(mutex_); !wake_.wait_for(lock, run::kPollInterval, [&] { return stops_; });) {
    try {
      runOnce();
    } catch (const std::bad_alloc&) {  // The next round tries again.
    }
  }
}

void PeriodicTasks::runOnce() {
  endIfDue();
  reporter_.saveChanges();
  adviseOnRepeats();
  if (otherTask_) otherTask_();
  const std::string activity = times_.describeActivity(scheduler_.oldestRunning().get());
  if (!reporter_.hasLauncher()) return line_.show({reporter_.launches(), reporter_.findings(), 1, activity});
  if (table_ == nullptr) return;
  if (table_->isAbandoned()) std::raise(SIGKILL);
  tellLauncher(reporter_.launches() != launchesTold_ || !scheduler_.isIdle(), activity);
}

/// A launcher keeps the time for all its processes.
void PeriodicTasks::endIfDue() {
  const Request request = table_ == nullptr ? Request::None : table_->request();
  if (request == Request::TimeUp || (!reporter_.hasLauncher() && run::isOutOfTime(configuration_))) {
    sayLastWords();
    reporter_.endOutOfTime();
  }
  if (const int signal = request == Request::Interrupt ? SIGINT : heldSignal()) {
    sayLastWords();
    endBySignal(signal);
  }
  if (request != Request::Account) return;
  if (!hasAccounted_ && !scheduler_.isIdle()) interruptStuckPython();
  account();
}

void PeriodicTasks::sayLastWords() {
  line_.erase();
  flushProgramsOutput();
  if (tellWhatIsHeld_) tellWhatIsHeld_();
  reporter_.tellAll();
  account();
}

void PeriodicTasks::account() {
  if (!std::exchange(hasAccounted_, true) && !configuration_.quiet)
    run::print(times_.account(scheduler_.oldestRunning().get()));
}

/// It goes wherever progress does.
void PeriodicTasks::adviseOnRepeats() {
  const bool isHeard = reporter_.hasLauncher()
                           ? configuration_.progressAfter > 0 && !configuration_.quiet && !configuration_.debug
                           : line_.isEnabled();
  if (hasAdvised_ || !isHeard || !configuration_.checksAnything() || configuration_.checkedLaunches != 0) return;
  const std::string advice = times_.adviseOnRepeats(configuration_.progressAfter);
  hasAdvised_ = !advice.empty();
  if (hasAdvised_) run::say(advice);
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
  releaseEndingSignals();
  if (table_ != nullptr && table_->request() != Request::None) account();
  if (table_ != nullptr) tellLauncher(false, {});
  line_.erase();
}

}  // namespace cudaemu::process
