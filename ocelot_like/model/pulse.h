#pragma once

#include <condition_variable>
#include <thread>

#include "ocelot_like/config/roster.h"

namespace cudaemu::emulator {
class Scheduler;
}  // namespace cudaemu::emulator

namespace cudaemu::model {

class Reporter;

/// A thread that wakes a few times a second, so that launches and workers pay for none of this: it shows progress,
/// saves what running launches have sighted, and follows this process's share of the launcher's cores. A linked
/// program with no terminal and no report file does without it.
class Pulse {
 public:
  Pulse(const config::Configuration& configuration, Reporter& reporter, emulator::Scheduler& scheduler);
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;
  ~Pulse() { stop(); }

  void stop();

 private:
  void run();
  void beat();
  void tellLauncher(bool isBusy, std::string_view activity);

  const config::Configuration& configuration_;
  Reporter& reporter_;
  emulator::Scheduler& scheduler_;
  const unsigned mostWorkers_;
  config::Roster* roster_ = config::Roster::own();
  config::ProgressLine line_;
  uint64_t launchesTold_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stops_ = false;
  std::thread thread_;
};

}  // namespace cudaemu::model
