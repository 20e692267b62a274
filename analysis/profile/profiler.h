#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

struct ProfilerOptions {
  bool countsLines = false;    ///< For `Measurements::profile`.
  bool timesLaunches = false;  ///< For `Measurements::kernelTimes`.
};

/// Measures the launches that are made while `isOn`.
std::unique_ptr<emulator::Tool> makeProfiler(ProfilerOptions options, const std::atomic<bool>& isOn,
                                             Collector& collector);

}  // namespace cudaemu::analysis
