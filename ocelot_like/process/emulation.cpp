#include "ocelot_like/process/emulation.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/debug_info/local_arrays.h"
#include "analysis/ordering/operation_order.h"
#include "emulator/execution/instruction_set.h"
#include "ocelot_like/process/debugging.h"
#include "ocelot_like/process/engine.h"
#include "ocelot_like/process/tools.h"
#include "ocelot_like/run/cores.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"

namespace cudaemu::process {
namespace {

config::Configuration readConfiguration() {
  config::Loaded loaded;
  if (const char* settings = run::runVariable(run::kSettingsVariable)) {
    loaded.configuration = config::fromSettings(settings, run::kSettingsVariable);
  } else {
    loaded = config::load({});
    if (loaded.configuration.schedules > 1)
      loaded.notes.emplace_back("note: only `cudaemu run` can try several schedules, so this run has one");
  }
  for (const std::string& note : loaded.notes) run::say(note);
  run::prepareOutputs(loaded.configuration);
  prepareForDebugger(loaded.configuration);
  return loaded.configuration;
}

unsigned workerCount(const config::Configuration& configuration) {
  return configuration.workers != 0 ? static_cast<unsigned>(configuration.workers) : run::usableCores();
}

/// A hostile order makes threads wait longer, which would swell the counts.
bool countsInstructions(const config::Configuration& configuration) {
  const auto isOn = [&](const auto& format) { return (configuration.*format.second).enabled; };
  return configuration.profile || configuration.timeKernels || std::ranges::any_of(run::kTraceFormats, isOn);
}

const emulator::InstructionSet& instructionSet(const config::Configuration& configuration) {
  const emulator::InstructionSet* set = emulator::findInstructionSet(configuration.simd);
  if (set == nullptr)
    throw config::Error(fmt::format("executive.simd is {}, which this CPU or this build lacks", configuration.simd));
  return *set;
}

}  // namespace

Emulation::Emulation(CurrentTest& test, const std::atomic<bool>& hasConcurrency)
    : configuration(readConfiguration()),
      reporter(configuration, test),
      isMeasuring(!configuration.waitForProfilerStart),
      ownedTools(makeTools(configuration, isMeasuring, hasConcurrency, reporter.collector())),
      engine(makeEngine(configuration, reporter.collector())),
      scheduler(workerCount(configuration), schedulersTools),
      machine{memory,
              scheduler,
              tools,
              instructionSet(configuration),
              static_cast<uint64_t>(configuration.seed),
              configuration.kernelTimeout} {
  for (const auto& tool : ownedTools) tools.push_back(tool.get());
  for (emulator::Tool* tool : tools) {
    if (auto* found = dynamic_cast<analysis::OperationOrder*>(tool); found != nullptr && configuration.detectRaces)
      order = found;
  }
  schedulersTools.insert(schedulersTools.begin(), tools.begin(), tools.end());
  schedulersTools.insert(schedulersTools.begin(), &workTimes);  // A launch is counted before a filter leaves it out.
  machine.engine = engine.get();
  if (configuration.checkMemory) machine.findLocalArrays = analysis::findLocalArrays;
  machine.isHostile = !countsInstructions(configuration);
  scheduler.onFailure = [this](const std::exception& error) { reporter.abandonDeviceWork(error); };
  if (configuration.debug) scheduler.runOneAtATime();
}

}  // namespace cudaemu::process
