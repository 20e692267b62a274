#include "ocelot_like/process/debugging.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <set>

#include "ocelot_like/config/files.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/process/library_folder.h"
#include "ocelot_like/run/debug_channel.h"
#include "ocelot_like/run/outcome.h"

/// `cudaemu-gdb.py` sets it while gdb steps over a launch.
extern "C" [[gnu::visibility("default")]] constinit std::atomic<int> cudaemuStepIntoLaunch;
constinit std::atomic<int> cudaemuStepIntoLaunch = 0;

namespace cudaemu::process {
namespace {

using analysis::debugger::Debugger;

/// `cudaemu-gdb.py` sets it for the program that gdb runs.
constexpr const char* kGdbVariable = "CUDAEMU_UNDER_GDB";

constinit Debugger* debugger = nullptr;  // For the signal handler.

struct PrintedFindings {
  std::mutex mutex;
  std::set<std::string> identities;
};

/// Null unless the debugger answers where stderr goes.
constinit PrintedFindings* printed = nullptr;

bool isStderr(int descriptor) {
  struct stat own{};
  struct stat errors{};
  return fstat(descriptor, &own) == 0 && fstat(STDERR_FILENO, &errors) == 0 && own.st_dev == errors.st_dev &&
         own.st_ino == errors.st_ino;
}

/// The program's children inherit the variable, but gdb does not follow them.
bool stopInGdb() {
  if (std::getenv(kGdbVariable) == nullptr ||
      config::readFile("/proc/self/status").find("TracerPid:\t0\n") != std::string::npos)
    return false;
  std::raise(SIGTRAP);
  return true;
}

void onInterrupt(int signal) {
  if (debugger->interrupt()) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void takeInterrupts() {
  struct sigaction action{};
  if (sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = onInterrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void prepareForDebugger(config::Configuration& configuration) {
  configuration.debug |= std::getenv(kGdbVariable) != nullptr;
  if (configuration.debug) configuration.kernelTimeout = 0;
}

std::unique_ptr<emulator::Tool> makeDebugger(const config::Configuration& configuration,
                                             analysis::Collector& collector) {
  const auto end = [&configuration, &collector] {
    collector.addIncomplete("the program was ended from the debugger");
    std::fflush(stdout);
    endProcess(run::exitStatus(configuration, collector.report(), 0));
  };
  const run::DebugChannel channel = run::DebugChannel::inherit();
  if (isStderr(channel.output)) printed = new PrintedFindings;
  auto made = Debugger::make(collector, {.session = channel.sessionOptions(libraryFolder(), "/proc/self/exe"),
                                         .alwaysAttaches = configuration.debugAlwaysAttach,
                                         .kernelFilter = configuration.debugKernelFilter,
                                         .hasCheckers = configuration.checksAnything(),
                                         .takeHostStep = [] { return cudaemuStepIntoLaunch.exchange(0) != 0; },
                                         .stopInHostDebugger = stopInGdb,
                                         .isNews = isNews,
                                         .endProgram = end});
  debugger = made.get();
  takeInterrupts();
  return made;
}

bool isNews(const analysis::Finding& finding) {
  if (printed == nullptr) return true;
  const std::scoped_lock lock(printed->mutex);
  return printed->identities.insert(finding.identity()).second;
}

Debugger* activeDebugger() { return debugger; }

}  // namespace cudaemu::process
