#pragma once

#include <unistd.h>

#include <mutex>
#include <unordered_map>

#include "ocelot_like/device/child_launches.h"
#include "ocelot_like/device/closed_libraries.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/ignored_errors.h"
#include "ocelot_like/device/ipc.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/modules.h"

#include "ocelot_like/process/current_test.h"

namespace cudaemu::analysis {
class Collector;
}  // namespace cudaemu::analysis

namespace cudaemu::config {
struct Configuration;
}  // namespace cudaemu::config

namespace cudaemu::process {
struct Emulation;
}  // namespace cudaemu::process

namespace cudaemu::device {

struct Reservation;

/// All that CUDA keeps for a process. Programs call CUDA before `main` and from their static destructors, so the first
/// use makes it, which takes no heap memory, and it is never destroyed.
struct State {
  /// Guards the members that follow, and all that they lead to. Each API call holds it, except while it waits.
  std::mutex mutex;
  HandleTable handles;
  Registrations registrations;
  std::vector<Context*> contexts;
  std::map<int, Context*> primaryContexts;
  uint64_t streamsMade = 0;
  uint64_t legacyStreamsMade = 0;
  std::vector<Capture*> openCaptures;
  uint64_t capturesBegun = 0;
  Accounts accounts;
  std::map<uint64_t, std::shared_ptr<Reservation>, std::greater<>> reservations;
  /// Each place that has launched a graph, for the findings in its nodes.
  std::map<decltype(emulator::HostStack::returnAddresses), emulator::HostStack> graphLaunches;
  IgnoredErrors ignoredErrors;
  ForeignImages foreignImages;

  // These have locks of their own.
  RunningGrids grids;
  StreamWrites streamWrites;
  IpcState ipc;
  ClosedLibraries closedLibraries;
  process::CurrentTest test;

  std::string lastTestsFailures;  ///< Lent to the test framework.
  /// Set before the first work that could run beside other work is queued, and as early as that can be known.
  std::atomic<bool> hasConcurrency = false;
  std::atomic<bool> isDriverInitialised = false;  ///< By cuInit, or by any call of the runtime.
  const pid_t loadedBy = getpid();
  bool isForkedChild = false;  ///< Forked after CUDA had started. As with a GPU, it cannot use CUDA.
  bool isStuckAtExit = false;
  std::vector<const void*> earlyFatbins;  ///< Those registered before the emulator starts, which choose the device.

  // Set as the emulator starts.
  std::once_flag starting;
  std::atomic<process::Emulation*> emulation = nullptr;
  std::atomic<pid_t> startedIn = 0;
  std::unique_ptr<Gpu> gpu;
  int deviceCount = 0;
  bool launchesBlock = false;  ///< CUDA_LAUNCH_BLOCKING
};

/// Does not start the emulator.
State& state();
/// The GPU that would be reported if the emulator started now.
Gpu gpuFor(const config::Configuration& settings);

// The first of these to be called starts the emulator. A bad configuration ends the process there.
process::Emulation& emulation();
const config::Configuration& configuration();
analysis::Collector& collector();
emulator::Machine& machine();
const Gpu& gpu();
int deviceCount();
/// Whether the launches made from now on are traced and profiled, if that is asked for.
void setMeasuring(bool isOn);

/// The API call that this thread is in, and where the program made it.
emulator::HostStack caller();

/// Waits as the program asked: all that this thread does later follows the operation. Null is no wait.
void waitFor(const emulator::OperationPtr& operation);
/// Waits for our own reasons, which promise the program no order.
void waitQuietlyFor(const emulator::OperationPtr& operation);

}  // namespace cudaemu::device
