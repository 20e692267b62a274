#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::model {

/// The tools that the configuration asks for. Those that measure take the launches made while `isMeasuring`. Throws
/// config::Error.
std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& configuration,
                                                       const std::atomic<bool>& isMeasuring,
                                                       analysis::Collector& collector);

/// Call it before the first work that could run beside other work is queued, and as early as that can be known.
void noteConcurrency();

}  // namespace cudaemu::model
