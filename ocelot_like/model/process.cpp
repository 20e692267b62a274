#include "ocelot_like/model/process.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <thread>
#include <tuple>

#include "emulator/code/instruction_set.h"
#include "emulator/memory/address_space.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/tool.h"
#include "ocelot_like/config/cores.h"
#include "ocelot_like/config/environment.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/outputs.h"
#include "ocelot_like/config/stale_reports.h"
#include "ocelot_like/model/child_launches.h"
#include "ocelot_like/model/context.h"
#include "ocelot_like/model/debugging.h"
#include "ocelot_like/model/engine.h"
#include "ocelot_like/model/gpu.h"
#include "ocelot_like/model/graph.h"
#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/last_resort.h"
#include "ocelot_like/model/memory.h"
#include "ocelot_like/model/pulse.h"
#include "ocelot_like/model/reporter.h"
#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/model/tools.h"

namespace cudaemu::model {
namespace {

using namespace std::chrono_literals;

/// How long an exit waits for work on the device.
constexpr auto kPatience = 2s;

config::Configuration readConfiguration() {
  config::Loaded loaded;
  if (const char* settings = config::runVariable(config::kSettingsVariable)) {
    loaded.configuration = config::fromSettings(settings, config::kSettingsVariable);
  } else {
    loaded = config::load({});
  }
  for (const std::string& note : loaded.notes) config::say(note);
  config::prepareOutputs(loaded.configuration);
  prepareForDebugger(loaded.configuration);
  return loaded.configuration;
}

unsigned workerCount(const config::Configuration& configuration) {
  return configuration.workers != 0 ? static_cast<unsigned>(configuration.workers) : config::usableCores();
}

const emulator::InstructionSet& instructionSet(const config::Configuration& configuration) {
  const emulator::InstructionSet* set = emulator::findInstructionSet(configuration.simd);
  if (set == nullptr)
    throw config::Error(fmt::format("executive.simd is {}, which this CPU or this build lacks", configuration.simd));
  return *set;
}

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

/// Shows a process that it ends with work undone, and the launcher that it did so in the middle of a launch.
class OpenWork final : public emulator::Tool {
 public:
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) override {
    count(operation, 1);
  }
  void onComplete(emulator::Operation& operation) override { count(operation, -1); }

  bool endWithin(std::chrono::milliseconds patience) const {
    const auto end = std::chrono::steady_clock::now() + patience;
    while (open_ != 0 && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(1ms);
    return open_ == 0;
  }

 private:
  void count(const emulator::Operation& operation, int change) {
    if (roster_ != nullptr && operation.kind == emulator::Operation::Kind::Launch) roster_->countOpenLaunches(change);
    open_ += change;
  }

  std::atomic<int> open_ = 0;
  config::Roster* roster_ = config::Roster::own();
};

struct Process {
  Process() {
    for (const auto& tool : ownedTools) tools.push_back(tool.get());
    schedulersTools.insert(schedulersTools.begin(), tools.begin(), tools.end());
    machine.engine = engine.get();
    scheduler.onFailure = [this](const std::exception& error) { abandonDeviceWork(error, reporter); };
    if (configuration.debug) scheduler.runOneAtATime();
    addGraphBuiltins(machine);
    addDeviceRuntime(machine);
  }

  OpenWork openWork;  // First, so that the launcher hears if the rest cannot be made.
  std::vector<emulator::Tool*> schedulersTools{&openWork};
  config::Configuration configuration = readConfiguration();
  Reporter reporter{configuration};
  std::atomic<bool> isMeasuring = !configuration.waitForProfilerStart;
  std::vector<std::unique_ptr<emulator::Tool>> ownedTools = makeTools(configuration, isMeasuring, reporter.collector());
  std::vector<emulator::Tool*> tools;
  std::unique_ptr<emulator::Engine> engine = makeEngine(configuration, reporter.collector());
  emulator::AddressSpace memory{tools};
  emulator::Scheduler scheduler{workerCount(configuration), schedulersTools};
  emulator::Machine machine{memory,
                            scheduler,
                            tools,
                            instructionSet(configuration),
                            static_cast<uint64_t>(configuration.seed),
                            configuration.kernelTimeout};
  Gpu gpu{configuration.device, static_cast<uint64_t>(configuration.memoryMegabytes) << 20,
          static_cast<int>(configuration.multiprocessors)};
  int deviceCount = visibleDevices(static_cast<int>(configuration.deviceCount));
  bool launchesBlock = isSwitchedOn("CUDA_LAUNCH_BLOCKING");
  Pulse pulse{configuration, reporter, scheduler};
};

constinit std::atomic<pid_t> startedIn = 0;
constinit bool forked = false;
const pid_t kLoadedBy = getpid();

/// A linked program that never calls CUDA has no launcher to miss its launches.
bool missesRequiredLaunch() try {
  return config::runVariable(config::kRunFolderVariable) == nullptr && getpid() == kLoadedBy &&
         config::load({}).configuration.requireLaunch;
} catch (const config::Error&) {
  return false;
}

Process& process();

/// The verdict comes after the libraries' destructors. Queued work cannot, as OpenBLAS's takes its threads and buffers
/// away. So this runs before them: as an exit handler, and again for what the program's static destructors queue.
[[gnu::destructor]] void finishQueuedWork() {
  static constinit bool isStuck = false;
  if (startedIn == getpid() && !isStuck) isStuck = !process().scheduler.drain(kPatience);
}

Process* start() {
  try {
    auto* process = new Process;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    keepMemoryInReserve();
    explainHostFaults();
    startedIn = getpid();
    std::atexit(finishQueuedWork);
    return process;
  } catch (const config::Error& error) {
    config::Roster::declare(config::Roster::Standing::Failing);
    config::say(error.what());
    if (config::runVariables().empty())
      config::replaceStaleReports(config::configuredReports({}), error.what(), std::filesystem::file_time_type::max());
    std::fflush(nullptr);
    endProcess(config::kBadUsageStatus);
  } catch (const std::exception& error) {
    exitUnreported(error, static_cast<int>(config::Configuration{}.incompleteExitCode));
  }
}

Process& process() {
  static Process& only = *start();
  return only;
}

void waitUnlocked(emulator::Operation& operation) {
  if (operation.isComplete()) return;
  modelMutex().unlock();
  process().scheduler.waitQuietly(operation);
  modelMutex().lock();
}

void sayInHaste(std::string_view line) { std::ignore = write(STDERR_FILENO, line.data(), line.size()); }

/// For an ending that runs no exit handler.
int statusInHaste() {
  const bool hasEnded = process().openWork.endWithin(kPatience);
  if (!hasEnded) {
    sayInHaste(
        "cudaemu: incomplete: the program ended at once, with device work undone; synchronise before _exit or exec\n");
  }
  if (const int status = process().reporter.statusSoFar()) return status;
  return hasEnded ? 0 : static_cast<int>(configuration().incompleteExitCode);
}

}  // namespace

std::mutex& modelMutex() {
  static constinit std::mutex mutex;
  return mutex;
}

const config::Configuration& configuration() { return process().configuration; }
analysis::Collector& collector() { return process().reporter.collector(); }
emulator::Machine& machine() { return process().machine; }
const Gpu& gpu() { return process().gpu; }
int deviceCount() { return process().deviceCount; }
bool launchesBlock() { return process().launchesBlock; }
void countLaunch() { process().reporter.countLaunch(); }
void setMeasuring(bool isOn) { process().isMeasuring = isOn; }
bool isForkedChild() { return forked; }

void giveUp(std::string reason, cudaError_t error) {
  collector().addIncomplete(std::move(reason));
  fail(error);
}

// Both hold a reference of their own, as another thread may replace the caller's while the model is unlocked.
void waitFor(const emulator::OperationPtr& operation) {
  if (const emulator::OperationPtr held = operation) {  // NOLINT(performance-unnecessary-copy-initialization)
    waitUnlocked(*held);
    process().scheduler.wait(*held);
  }
}

void waitQuietlyFor(const emulator::OperationPtr& operation) {
  if (operation) waitUnlocked(*emulator::OperationPtr(operation));
}

int conclude(int programStatus) {
  if (forked || (startedIn == 0 && !missesRequiredLaunch())) return programStatus;
  if (!process().scheduler.drain(kPatience))
    collector().addIncomplete("the program exited while device work was still waiting; synchronise before exit");
  process().pulse.stop();
  // A signal handler may have called `exit` from within a call of ours.
  std::unique_lock lock(modelMutex(), std::defer_lock);
  if (thisThread().call.name == nullptr) lock.lock();
  for (Context* context : Context::all()) {
    context->device.flushPrinted();
    reportLeaks(*context);
  }
  reportUncheckedLaunches();
  for (emulator::Tool* tool : process().tools) tool->onExit();
  return process().reporter.conclude(programStatus);
}

int concludeInHaste(int programStatus) {
  if ((programStatus & 0xff) != 0 || startedIn != getpid()) return programStatus;
  if (const int status = statusInHaste()) return status;
  const Reporter& reporter = process().reporter;
  const bool missesLaunch = configuration().requireLaunch && !reporter.hasLauncher() && reporter.launches() == 0;
  return missesLaunch ? static_cast<int>(configuration().incompleteExitCode) : 0;
}

void concludeBeforeExec() {
  if (startedIn != getpid()) return;
  const int status = statusInHaste();
  if (status == 0 || process().reporter.hasLauncher()) return;
  sayInHaste("cudaemu: the program ends here, as its exec would hide the verdict; use cudaemu run to go on\n");
  endProcess(status);
}

}  // namespace cudaemu::model
