#include "ocelot_like/process/tools.h"

#include <fmt/core.h>

#include "analysis/checks/filter/launch_filter.h"
#include "analysis/checks/floats/float_checker.h"
#include "analysis/checks/host/host_race_detector.h"
#include "analysis/checks/init/fresh_pieces.h"
#include "analysis/checks/init/init_checker.h"
#include "analysis/checks/memory/memory_checker.h"
#include "analysis/checks/memory/pool_checker.h"
#include "analysis/checks/races/race_detector.h"
#include "analysis/checks/streams/stream_race_detector.h"
#include "analysis/checks/sync/sync_checker.h"
#include "analysis/plugins/plugin.h"
#include "analysis/profile/profiler.h"
#include "ocelot_like/process/debugging.h"
#include "ocelot_like/process/tracers.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::process {

using analysis::InitChecker;
using analysis::LaunchFilter;
using analysis::MemoryChecker;
using analysis::RaceDetector;
using analysis::StreamRaceDetector;
using emulator::Tool;

std::vector<std::unique_ptr<Tool>> makeTools(const config::Configuration& configuration,
                                             const std::atomic<bool>& isMeasuring,
                                             const std::atomic<bool>& hasConcurrency, analysis::Collector& collector) {
  std::vector<std::unique_ptr<Tool>> tools;
  const bool immediate = configuration.haltOnFirst;
  const bool filters = !configuration.checkedKernels.empty() || configuration.checkedLaunches != 0;
  LaunchFilter::Choice choice{configuration.checkedKernels, static_cast<uint64_t>(configuration.checkedLaunches), false,
                              &collector};
  const auto addChecker = [&](std::unique_ptr<Tool> tool) {
    tools.push_back(filters ? std::make_unique<LaunchFilter>(std::move(tool), choice) : std::move(tool));
    choice.collector = nullptr;  // One filter speaks for all.
  };

  // The engine meets bad addresses in any case, so this one costs nothing and watches every launch.
  tools.push_back(
      std::make_unique<MemoryChecker>(collector, MemoryChecker::Options{configuration.checkMemory, immediate}));
  if (configuration.checkMemory) tools.push_back(std::make_unique<analysis::PoolChecker>(collector, immediate));
  if (configuration.checkSynchronisation) addChecker(std::make_unique<analysis::SyncChecker>(collector, immediate));

  RaceDetector::Options races{configuration.detectRaces && configuration.sharedRaces,
                              configuration.detectRaces && configuration.globalRaces,
                              configuration.ignoreIrrelevantWrites, immediate};
  if (const char* screen = std::getenv("CUDAEMU_SCREEN")) {  // For contributors; see CONTRIBUTING.md.
    races.screens = std::string_view(screen) != "off";
    if (std::string_view(screen) == "log") {
      races.onTrial = [](const std::string& kernel, const char* verdict) {
        fmt::print(stderr, "{}: {}\n", kernel, verdict);
      };
    }
  }
  StreamRaceDetector::Options streams{configuration.detectRaces && configuration.streamRaces, configuration.checkMemory,
                                      filters};
  analysis::HostRaceDetector::Options host{configuration.detectRaces && configuration.hostRaces,
                                           configuration.checkMemory, filters};
  if (!configuration.quiet) host.say = run::say;
  if (streams.races || streams.frees || host.races) {
    auto order = std::make_unique<analysis::OperationOrder>();
    auto hostDetector = std::make_unique<analysis::HostRaceDetector>(collector, *order, host);
    streams.observer = hostDetector.get();
    auto detector = std::make_unique<StreamRaceDetector>(collector, *order, streams);
    tools.push_back(std::move(order));
    races.streams = detector.get();
    hostDetector->setSignals(detector->signals());
    tools.push_back(std::move(detector));
    tools.push_back(std::move(hostDetector));
  }
  // The float check needs the detector's trials.
  auto floats = configuration.checkFloats ? std::make_unique<analysis::FloatChecker>(collector, immediate) : nullptr;
  if (floats) races.asksForRetrial = analysis::FloatChecker::concludeTrial;
  if (races.shared || races.global || races.streams != nullptr || floats) {
    auto detector = std::make_unique<RaceDetector>(collector, races);
    auto inputs = detector->splitOffInputs(hasConcurrency);
    addChecker(std::move(detector));
    addChecker(std::move(inputs));
  }
  if (floats) addChecker(std::move(floats));

  // It comes after the race detector, whose findings explain some of its own.
  auto pieces = configuration.checkInitialization ? std::make_unique<analysis::FreshPieces>() : nullptr;
  const InitChecker::Options init{configuration.checkInitialization, configuration.checkSynchronisation, immediate,
                                  pieces.get()};
  if (init.memory || init.shuffles) addChecker(std::make_unique<InitChecker>(collector, init));
  if (pieces) tools.push_back(std::move(pieces));  // It undoes the marks of that one.
  choice.isInverted = true;
  if (init.memory && filters) addChecker(std::make_unique<analysis::WriteMarker>());

  // These come last: a tool that makes a warp yield at an instruction has those before it told again.
  if (configuration.profile || configuration.timeKernels)
    tools.push_back(analysis::makeProfiler({configuration.profile, configuration.timeKernels}, isMeasuring, collector));
  for (auto& tracer : makeTracers(configuration, isMeasuring, collector)) tools.push_back(std::move(tracer));
  try {
    for (const config::PluginSettings& plugin : configuration.plugins)
      tools.push_back(analysis::makePlugin(plugin.path, plugin.arguments, collector, immediate));
  } catch (const std::runtime_error& error) {
    throw config::Error(error.what());
  }
  if (configuration.debug) tools.push_back(makeDebugger(configuration, collector));
  return tools;
}

}  // namespace cudaemu::process
