#pragma once

#include "analysis/findings/collector.h"
#include "emulator/execution/engine.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::process {

/// The JIT, or null if only the interpreter is to run. Throws config::Error if `jit` is asked for and missing.
std::unique_ptr<emulator::Engine> makeEngine(const config::Configuration& configuration,
                                             analysis::Collector& collector);

}  // namespace cudaemu::process
