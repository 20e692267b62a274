#include "ocelot_like/device/exit.h"

#include <tuple>

#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/process/emulation.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::device {
namespace {

/// How long an exit waits for work on the device.
constexpr std::chrono::seconds kPatience{2};

/// A linked program that never calls CUDA has no launcher to miss its launches.
bool missesRequiredLaunch() try {
  return run::runVariable(run::kRunFolderVariable) == nullptr && getpid() == state().loadedBy &&
         config::load({}).configuration.requireLaunch;
} catch (const config::Error&) {
  return false;
}

void sayUnbuffered(std::string_view line) { std::ignore = write(STDERR_FILENO, line.data(), line.size()); }

/// For an ending that runs no exit handler.
int statusWithoutHandlers() {
  const bool hasEnded = emulation().openWork.endWithin(kPatience);
  if (!hasEnded) {
    sayUnbuffered(
        "cudaemu: incomplete: the program ended at once, with device work undone; synchronise before _exit or exec\n");
  }
  if (const int status = emulation().reporter.statusSoFar()) return status;
  return hasEnded ? 0 : static_cast<int>(configuration().incompleteExitCode);
}

}  // namespace

/// The verdict comes after the libraries' destructors. Queued work cannot, as OpenBLAS's takes its threads and buffers
/// away. So this runs before them: as an exit handler, and again for what the program's static destructors queue.
[[gnu::destructor]] void finishQueuedWork() {
  bool& isStuck = state().isStuckAtExit;
  if (state().startedIn == getpid() && !isStuck) isStuck = !emulation().scheduler.drain(kPatience);
}

int conclude(int programStatus) {
  if (state().isForkedChild || (state().startedIn == 0 && !missesRequiredLaunch())) return programStatus;
  if (!emulation().scheduler.drain(kPatience))
    collector().addIncomplete("the program exited while device work was still waiting; synchronise before exit");
  emulation().periodicTasks.stop();
  emulation().hostWatch.stop();
  // A signal handler may have called `exit` from within a call of ours.
  std::unique_lock lock(state().mutex, std::defer_lock);
  if (thisThread().call.name == nullptr) lock.lock();
  for (Context* context : Context::all()) {
    context->device.flushPrinted();
    reportLeaks(*context);
  }
  state().ignoredErrors.report();
  state().foreignImages.conclude();
  for (emulator::Tool* tool : emulation().tools) tool->onExit();
  return emulation().reporter.conclude(programStatus);
}

void tellWhatIsHeld() {
  // A signal may have stopped the thread that has the model.
  std::unique_lock lock(state().mutex, std::defer_lock);
  for (int tries = 0; !lock.try_lock(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (++tries == 200) return;
  }
  for (Context* context : Context::all()) context->device.flushPrinted();
  state().ignoredErrors.report();
}

int concludeWithoutHandlers(int programStatus) {
  if ((programStatus & 0xff) != 0 || state().startedIn != getpid()) return programStatus;
  if (const int status = statusWithoutHandlers()) return status;
  const process::Reporter& reporter = emulation().reporter;
  const bool missesLaunch = configuration().requireLaunch && !reporter.hasLauncher() && reporter.launches() == 0;
  return missesLaunch ? static_cast<int>(configuration().incompleteExitCode) : 0;
}

void concludeBeforeExec() {
  if (state().startedIn != getpid()) return;
  const int status = statusWithoutHandlers();
  if (status == 0 || emulation().reporter.hasLauncher()) return;
  sayUnbuffered("cudaemu: the program ends here, as its exec would hide the verdict; use cudaemu run to go on\n");
  process::endProcess(status);
}

}  // namespace cudaemu::device
