#include "ocelot_like/model/tools.h"

#include "analysis/memory/memory_checker.h"
#include "analysis/races/race_detector.h"
#include "analysis/streams/stream_race_detector.h"
#include "analysis/sync/sync_checker.h"

namespace cudaemu::model {

using analysis::MemoryChecker;
using analysis::RaceDetector;
using analysis::StreamRaceDetector;

std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& configuration,
                                                       analysis::Collector& collector) {
  std::vector<std::unique_ptr<emulator::Tool>> tools;
  const bool immediate = configuration.haltOnFirst;
  tools.push_back(
      std::make_unique<MemoryChecker>(collector, MemoryChecker::Options{configuration.checkMemory, immediate}));
  if (configuration.checkSynchronisation)
    tools.push_back(std::make_unique<analysis::SyncChecker>(collector, immediate));

  RaceDetector::Options races{configuration.detectRaces && configuration.sharedRaces,
                              configuration.detectRaces && configuration.globalRaces,
                              configuration.ignoreIrrelevantWrites, immediate};
  const StreamRaceDetector::Options streams{configuration.detectRaces && configuration.streamRaces,
                                            configuration.checkMemory};
  if (streams.races || streams.frees) {
    auto detector = std::make_unique<StreamRaceDetector>(collector, streams);
    races.streams = detector.get();
    tools.push_back(std::move(detector));
  }
  if (races.shared || races.global || races.streams != nullptr)
    tools.push_back(std::make_unique<RaceDetector>(collector, races));
  return tools;
}

}  // namespace cudaemu::model
