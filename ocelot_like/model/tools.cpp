#include "ocelot_like/model/tools.h"

#include "analysis/memory/memory_checker.h"
#include "analysis/races/shared_race_detector.h"

namespace cudaemu::model {

using analysis::MemoryChecker;
using analysis::SharedRaceDetector;

std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& configuration,
                                                       analysis::Collector& collector) {
  std::vector<std::unique_ptr<emulator::Tool>> tools;
  const bool immediate = configuration.haltOnFirst;
  tools.push_back(
      std::make_unique<MemoryChecker>(collector, MemoryChecker::Options{configuration.checkMemory, immediate}));
  if (configuration.detectRaces && configuration.sharedRaces) {
    tools.push_back(std::make_unique<SharedRaceDetector>(
        collector, SharedRaceDetector::Options{configuration.ignoreIrrelevantWrites, immediate}));
  }
  return tools;
}

}  // namespace cudaemu::model
