#include "ocelot_like/model/tests.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <utility>

#include "analysis/findings/collector.h"
#include "analysis/reports/text.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/config/environment.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/witness.h"
#include "ocelot_like/model/closed_libraries.h"
#include "ocelot_like/model/context.h"
#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/model/reporter.h"
#include "ocelot_like/model/thread_state.h"

namespace cudaemu::model {
namespace {

struct CurrentTest {
  std::string get() {
    const std::scoped_lock lock(mutex);
    return name;
  }
  std::string exchange(std::string next) {
    const std::scoped_lock lock(mutex);
    return std::exchange(name, std::move(next));
  }

  std::mutex mutex;
  std::string name;
};

bool hasStarted() { return Reporter::exists() && !isForkedChild(); }

/// Empty without a launcher.
std::string failuresFile(const std::string& test) {
  const char* folder = config::runVariable(config::kRunFolderVariable);
  return folder == nullptr || test.empty() ? "" : fmt::format("{}/{}.failures", folder, analysis::digest(test));
}

/// Launches end after their calls return, and their findings belong to the test that made them.
void finishDeviceWork() {
  // A framework's signal handler may end the test from within a call of ours.
  if (thisThread().call.name != nullptr) return;
  const bool isIdle = machine().scheduler.drain(std::chrono::seconds(2));
  const std::scoped_lock lock(modelMutex());
  reportUncheckedLaunches();
  for (Context* context : Context::all()) {
    context->device.flushPrinted();
    if (!isIdle || context->device.fault() == emulator::FaultKind::None) continue;
    // A sticky error would fail every later test too.
    if (thisThread().lastError == context->stickyError()) thisThread().lastError = cudaSuccess;
    context->device.clearFault();
  }
}

}  // namespace

void beginTest(std::string name) {
  if (hasStarted()) {
    repeatRefusals();
    collector().takeRecentFailures();
  }
  immortal<CurrentTest>().exchange(std::move(name));
}

std::string endTest() {
  std::string text;
  if (hasStarted()) {
    finishDeviceWork();
    repeatRefusals();
    const analysis::Report failures = collector().takeRecentFailures();
    for (const analysis::Finding& finding : failures.findings) text += analysis::toText(finding);
    for (const std::string& reason : failures.incomplete) text += config::lineOf("incomplete: " + reason);
  }
  if (const std::string path = failuresFile(immortal<CurrentTest>().exchange({})); !path.empty()) {
    if (std::ifstream file(path); file) {
      text.append(std::istreambuf_iterator(file), {});
      std::remove(path.c_str());
    }
  }
  return text;
}

analysis::Witness witness() {
  analysis::Witness process = config::thisProcess();
  if (std::string test = immortal<CurrentTest>().get(); !test.empty()) process.test = std::move(test);
  return process;
}

void failParentsTest(std::string_view text) {
  const std::string& test = config::thisProcess().test;
  if (const std::string path = failuresFile(test); !path.empty() && test != immortal<CurrentTest>().get())
    std::ofstream(path, std::ios::app) << text;
}

}  // namespace cudaemu::model
