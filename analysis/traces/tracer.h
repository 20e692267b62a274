#pragma once

#include <atomic>
#include <functional>
#include <map>

#include "analysis/findings/collector.h"
#include "analysis/traces/format.h"

namespace cudaemu::analysis::traces {

/// What only ptxas knows of a kernel.
struct Resources {
  unsigned registers = 0;
  uint64_t sharedBytes = 0;
};

struct TracerOptions {
  std::string folder;
  std::vector<std::string> command;  ///< The program and its arguments.
  std::string kernels;               ///< A valid `Regex`, sought in the demangled signature.
  /// These count the launches of those kernels, from 1. Here and below, 0 is no limit.
  uint64_t firstLaunch = 1;
  uint64_t lastLaunch = 0;
  uint64_t maxBlocks = 0;  ///< Both for each launch.
  uint64_t maxInstructions = 0;
  /// If present: the only kernels to trace, by symbol, and how many launches of each.
  std::optional<std::map<std::string, uint64_t>> quotas{};
  std::map<std::string, Resources> resources{};  ///< By symbol.
  std::function<void(std::string_view)> say{};   ///< Takes notes for the user.
};

/// Writes a trace of the launches that are made while `isOn`.
std::unique_ptr<emulator::Tool> makeTracer(std::unique_ptr<Format> format, TracerOptions options,
                                           const std::atomic<bool>& isOn, Collector& collector);

}  // namespace cudaemu::analysis::traces
