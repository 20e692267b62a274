// The functions of cudaemu/testing.h. Neither starts the emulator.

#include "analysis/common/names.h"
#include "analysis/findings/collector.h"
#include "analysis/reports/text.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/run/outcome.h"

using namespace cudaemu::device;

namespace {

bool hasStarted() { return state().startedIn != 0 && !state().isForkedChild; }

/// Launches end after their calls return, and their findings belong to the test that made them.
void finishDeviceWork() {
  // A framework's signal handler may end the test from within a call of ours.
  if (thisThread().call.name != nullptr) return;
  const bool isIdle = machine().scheduler.drain(std::chrono::seconds(2));
  const std::scoped_lock lock(state().mutex);
  state().ignoredErrors.report();
  state().foreignImages.conclude();
  for (Context* context : Context::all()) {
    context->device.flushPrinted();
    if (!isIdle || context->device.fault() == cudaemu::emulator::FaultKind::None) continue;
    // A sticky error would fail every later test too.
    if (thisThread().lastError == context->stickyError()) thisThread().lastError = cudaSuccess;
    context->device.clearFault();
  }
}

std::string takeFailures() {
  if (!hasStarted()) return {};
  finishDeviceWork();
  state().closedLibraries.repeatRefusals();
  const cudaemu::analysis::Report failures = collector().takeRecentFailures();
  std::string text;
  for (const cudaemu::analysis::Finding& finding : failures.findings) text += toText(finding);
  for (const std::string& reason : failures.incomplete)
    text += cudaemu::run::lineOf("incomplete: " + cudaemu::analysis::withShortNames(reason));
  return text;
}

}  // namespace

CUDAEMU_EXPORT void cudaemu_begin_test(const char* name) noexcept {
  if (hasStarted()) {
    state().closedLibraries.repeatRefusals();
    collector().takeRecentFailures();
  }
  state().test.begin(name == nullptr ? "" : name);
}

CUDAEMU_EXPORT const char* cudaemu_end_test() noexcept {
  try {
    std::string& text = state().lastTestsFailures = takeFailures();
    text += state().test.end();
    return text.empty() ? nullptr : text.c_str();
  } catch (const std::exception&) {
    return "cudaemu: incomplete: the test's findings could not be collected\n";
  }
}
