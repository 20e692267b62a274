#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// A user's shared library, as a tool. With `immediate`, its findings are told as they come. Throws std::runtime_error
/// if it cannot be loaded, or refuses its arguments.
std::unique_ptr<emulator::Tool> makePlugin(const std::string& path, std::string arguments, Collector& collector,
                                           bool immediate);

}  // namespace cudaemu::analysis
