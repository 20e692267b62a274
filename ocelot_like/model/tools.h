#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::model {

/// The tools that the configuration asks for.
std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& configuration,
                                                       analysis::Collector& collector);

}  // namespace cudaemu::model
