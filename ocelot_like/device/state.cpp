#include "ocelot_like/device/state.h"

#include <pthread.h>

#include <charconv>

#include "emulator/host/threads.h"
#include "ocelot_like/device/access_rights.h"
#include "ocelot_like/device/exit.h"
#include "ocelot_like/device/gpu_choice.h"
#include "ocelot_like/device/graph.h"
#include "ocelot_like/device/images.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/process/emulation.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/stale_reports.h"

namespace cudaemu::device {
namespace {

/// CUDA_VISIBLE_DEVICES counts up to its first entry that names no device. Ours are all alike.
int visibleDevices(int present) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return present;
  std::set<int> named;
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
    int ordinal = entry.starts_with("GPU-") ? static_cast<int>(named.size()) : -1;
    std::from_chars(entry.begin(), entry.end(), ordinal);
    if (ordinal < 0 || ordinal >= present || !named.insert(ordinal).second) break;
  }
  return static_cast<int>(named.size());
}

bool isSwitchedOn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

void start(State& self) try {
  process::Emulation& made = *new process::Emulation(self.test, self.hasConcurrency);
  const config::Configuration& settings = made.configuration;
  addGraphBuiltins(made.machine);
  addDeviceRuntime(made.machine);
  made.tools.push_back(made.ownedTools.emplace_back(makeAccessRightsChecker()).get());
  self.gpu = std::make_unique<Gpu>(gpuFor(settings));
  self.deviceCount = visibleDevices(static_cast<int>(settings.deviceCount));
  self.launchesBlock = isSwitchedOn("CUDA_LAUNCH_BLOCKING");
  pthread_atfork(nullptr, nullptr, [] { state().isForkedChild = true; });
  made.reporter.keepMemoryInReserve();
  made.periodicTasks.beforeEarlyEnd(tellWhatIsHeld);
  explainHostFaults();
  self.emulation = &made;
  self.startedIn = getpid();
  std::atexit(finishQueuedWork);
} catch (const config::Error& error) {
  run::ProcessTable::declare(run::ProcessTable::ReportState::Failing);
  run::say(error.what());
  if (run::runVariables().empty())
    run::replaceStaleReports(run::configuredReports({}), error.what(), std::filesystem::file_time_type::max());
  std::fflush(nullptr);
  process::endProcess(config::kBadUsageStatus);
} catch (const std::exception& error) {
  process::exitUnreported(error, static_cast<int>(config::Configuration{}.incompleteExitCode));
}

/// The state, once the emulator has started.
State& started() {
  State& self = state();
  if (self.emulation == nullptr) std::call_once(self.starting, start, self);
  return self;
}

void waitUnlocked(emulator::Operation& operation) {
  if (operation.isComplete()) return;
  state().mutex.unlock();
  emulation().scheduler.waitQuietly(operation);
  state().mutex.lock();
}

void giveWay() {
  if (emulation().order == nullptr) return;
  state().mutex.unlock();
  emulation().order->rightOfWay.giveWay();
  state().mutex.lock();
}

}  // namespace

State& state() {
  alignas(State) static constinit std::array<std::byte, sizeof(State)> room{};
  static State& only = *new (room.data()) State;
  return only;
}

Gpu gpuFor(const config::Configuration& settings) {
  return {choosePreset(settings.device, state().earlyFatbins), static_cast<uint64_t>(settings.memoryMegabytes) << 20,
          static_cast<int>(settings.multiprocessors)};
}

process::Emulation& emulation() { return *started().emulation; }
const config::Configuration& configuration() { return emulation().configuration; }
analysis::Collector& collector() { return emulation().reporter.collector(); }
emulator::Machine& machine() { return emulation().machine; }
const Gpu& gpu() { return *started().gpu; }
int deviceCount() { return started().deviceCount; }
void setMeasuring(bool isOn) { emulation().isMeasuring = isOn; }

void giveUp(std::string reason, cudaError_t error) {
  collector().addIncomplete(std::move(reason));
  thisThread().call.isReported = true;
  fail(error);
}

// Both hold a reference of their own, as another thread may replace the caller's while the model is unlocked.
void waitFor(const emulator::OperationPtr& operation) {
  if (const emulator::OperationPtr held = operation) {  // NOLINT(performance-unnecessary-copy-initialization)
    if (emulation().order != nullptr && !held->isComplete())
      emulation().order->foreseeHostWait(*held, emulator::hasOneProgramThread);
    waitUnlocked(*held);
    giveWay();
    emulation().scheduler.wait(*held);
  }
}

void waitQuietlyFor(const emulator::OperationPtr& operation) {
  if (operation) waitUnlocked(*emulator::OperationPtr(operation));
}

}  // namespace cudaemu::device
