#pragma once

#include "ocelot_like/config/configuration.h"

namespace cudaemu::run {

/// Since this process was loaded.
double secondsSoFar();

/// Whether this process has had the time that the run is allowed. The debugger has no limit.
bool isOutOfTime(const config::Configuration& configuration);
/// Why such a run is incomplete.
std::string describeTimeLimit(const config::Configuration& configuration);

}  // namespace cudaemu::run
