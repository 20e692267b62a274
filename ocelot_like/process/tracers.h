#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::process {

/// A tracer for each format that the configuration asks for, with GPU Ocelot's variables applied. Throws config::Error.
std::vector<std::unique_ptr<emulator::Tool>> makeTracers(const config::Configuration& configuration,
                                                         const std::atomic<bool>& isOn, analysis::Collector& collector);

}  // namespace cudaemu::process
