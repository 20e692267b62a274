#pragma once

#include <condition_variable>
#include <thread>

#include "ocelot_like/run/process_table.h"

namespace cudaemu::emulator {
class Scheduler;
}  // namespace cudaemu::emulator

namespace cudaemu::process {

class Reporter;

/// A thread that wakes a few times a second, so that launches and workers pay for none of this: it shows progress,
/// saves what running launches have found, and follows this process's share of the launcher's cores. A linked
/// program with no terminal and no report file does without it.
class PeriodicTasks {
 public:
  PeriodicTasks(const config::Configuration& configuration, Reporter& reporter, emulator::Scheduler& scheduler);
  PeriodicTasks(const PeriodicTasks&) = delete;
  PeriodicTasks& operator=(const PeriodicTasks&) = delete;
  ~PeriodicTasks() { stop(); }

  void stop();

 private:
  void run();
  void runOnce();
  void tellLauncher(bool isBusy, std::string_view activity);

  const config::Configuration& configuration_;
  Reporter& reporter_;
  emulator::Scheduler& scheduler_;
  const unsigned mostWorkers_;
  run::ProcessTable* table_ = run::ProcessTable::own();
  run::ProgressLine line_;
  uint64_t launchesTold_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stops_ = false;
  std::thread thread_;
};

}  // namespace cudaemu::process
