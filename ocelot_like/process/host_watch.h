#pragma once

#include <condition_variable>
#include <thread>

#include "emulator/program/device.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/process/thread_evidence.h"

namespace cudaemu::process {

class Reporter;

/// While only the host could end a wait on the device, it looks at what the host's threads do. It says where all stand,
/// and gives up on a host that only waits or polls. Its thread starts with the first such wait.
class HostWatch {
 public:
  HostWatch(const config::Configuration& configuration, Reporter& reporter, emulator::Machine& machine);
  HostWatch(const HostWatch&) = delete;
  HostWatch& operator=(const HostWatch&) = delete;
  ~HostWatch() { stop(); }

  void stop();
  bool isWatching() const { return isWatching_.load(std::memory_order_relaxed); }
  /// The calling thread has asked whether work is done, and it is not.
  void noteQuery(const emulator::HostStack& caller);
  /// What waits now has a note of its own.
  void keepSilent();

 private:
  using Clock = std::chrono::steady_clock;

  void start();
  void noteWait(const emulator::WarpView& warp, bool isDeadlocked);
  void run();
  void lookOnce();
  void tell(const std::vector<emulator::HostActivity>& threads);
  [[noreturn]] void endProgram(const std::vector<emulator::HostActivity>& threads);

  const Clock::duration patience_;
  Reporter& reporter_;
  emulator::Scheduler& scheduler_;
  std::atomic<bool> isWatching_ = false;

  std::mutex mutex_;  // It guards the rest.
  std::condition_variable wake_;
  bool stops_ = false;
  uint64_t era_ = 0;
  Clock::time_point since_;
  std::map<emulator::ThreadId, ThreadEvidence> threads_;  ///< Since the watch last began afresh.
  bool hasDeadlocked_ = false;
  bool hasGivenUp_ = false;
  uint64_t describedEra_ = 0;
  std::string deviceText_;  ///< Where the warps wait. Empty for no note.
  std::set<std::string> told_;
  std::thread thread_;
};

}  // namespace cudaemu::process
