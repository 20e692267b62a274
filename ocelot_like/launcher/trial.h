#pragma once

#include "analysis/findings/report.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/launcher/system.h"

namespace cudaemu::launcher {

/// One run of a command.
struct Trial {
  analysis::Report report;
  Ending ending;
};

/// How a run differs when it is one of several.
struct Series {
  const analysis::Report* earlier = nullptr;  ///< What the reports hold already. Null for a lone run.
  Streams streams{};
};

/// Runs the command with the library preloaded, merges the reports of its processes, and writes the report files.
/// The outputs must have been prepared.
Trial runTrial(const config::Configuration& configuration, const Arguments& command, const Series& series = {});

/// Says the last words on a report, and gives the exit status.
int sumUp(const config::Configuration& configuration, const Trial& trial);

/// `--schedules`: runs the command under one seed after another, and gives the exit status.
int exploreSchedules(config::Configuration configuration, const Arguments& command);

}  // namespace cudaemu::launcher
