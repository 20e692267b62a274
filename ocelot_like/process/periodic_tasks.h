#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "ocelot_like/run/process_table.h"

namespace cudaemu::emulator {
class Scheduler;
}  // namespace cudaemu::emulator

namespace cudaemu::process {

class Reporter;
class WorkTimes;

/// A thread that wakes a few times a second, so that launches and workers pay for none of this: it shows progress,
/// saves what running launches have found, follows this process's share of the launcher's cores, and ends a run
/// that is interrupted or out of time.
class PeriodicTasks {
 public:
  PeriodicTasks(const config::Configuration& configuration, Reporter& reporter, emulator::Scheduler& scheduler,
                WorkTimes& times);
  PeriodicTasks(const PeriodicTasks&) = delete;
  PeriodicTasks& operator=(const PeriodicTasks&) = delete;
  ~PeriodicTasks() { stop(); }

  /// `tell` gives out what the device model holds back.
  void beforeEarlyEnd(std::function<void()> tell);
  /// For one more task in every round.
  void alsoRun(std::function<void()> task);
  void stop();

 private:
  void run();
  void runOnce();
  void endIfDue();
  void sayLastWords();
  void account();
  void adviseOnRepeats();
  void tellLauncher(bool isBusy, std::string_view activity);

  const config::Configuration& configuration_;
  Reporter& reporter_;
  emulator::Scheduler& scheduler_;
  WorkTimes& times_;
  const unsigned mostWorkers_;
  run::ProcessTable* table_ = run::ProcessTable::own();
  run::ProgressLine line_;
  uint64_t launchesTold_ = 0;
  bool hasAccounted_ = false;
  bool hasAdvised_ = false;
  std::function<void()> tellWhatIsHeld_;
  std::function<void()> otherTask_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stops_ = false;
  std::thread thread_;
};

}  // namespace cudaemu::process
