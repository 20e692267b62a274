#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::process {

/// The tools that the configuration asks for. Those that measure take the launches made while `isMeasuring`. Throws
/// config::Error.
std::vector<std::unique_ptr<emulator::Tool>> makeTools(const config::Configuration& configuration,
                                                       const std::atomic<bool>& isMeasuring,
                                                       const std::atomic<bool>& hasConcurrency,
                                                       analysis::Collector& collector);

}  // namespace cudaemu::process
