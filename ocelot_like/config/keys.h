#pragma once

#include <variant>

#include "ocelot_like/config/configuration.h"

namespace cudaemu::config {

struct Key {
  std::string_view path;
  std::variant<bool Configuration::*, int64_t Configuration::*, double Configuration::*, std::string Configuration::*,
               std::vector<std::string> Configuration::*, TraceSettings Configuration::*,
               std::vector<PluginSettings> Configuration::*>
      field;
  std::string_view choices{};  ///< For a string: "a|b|c", or empty for any.
  int64_t least = 0;           ///< For a number.
  int64_t most = INT64_MAX;
  bool isPattern = false;
};

// clang-format off
inline constexpr Key kKeys[] = {
    {"trace.memoryChecker.enabled", &Configuration::checkMemory},
    {"trace.memoryChecker.checkInitialization", &Configuration::checkInitialization},
    {"trace.memoryChecker.checkLeaks", &Configuration::checkLeaks},
    {"trace.raceDetector.enabled", &Configuration::detectRaces},
    {"trace.raceDetector.ignoreIrrelevantWrites", &Configuration::ignoreIrrelevantWrites},
    {"trace.raceDetector.shared", &Configuration::sharedRaces},
    {"trace.raceDetector.global", &Configuration::globalRaces},
    {"trace.raceDetector.streams", &Configuration::streamRaces},
    {"trace.raceDetector.host", &Configuration::hostRaces},
    {"trace.syncChecker.enabled", &Configuration::checkSynchronisation},
    {"trace.apiChecker.enabled", &Configuration::checkApi},
    {"trace.floatChecker.enabled", &Configuration::checkFloats},
    {.path = "trace.checkKernels", .field = &Configuration::checkedKernels, .isPattern = true},
    {"trace.checkLaunches", &Configuration::checkedLaunches},
    {"trace.debugger.enabled", &Configuration::debug},
    {.path = "trace.debugger.kernelFilter", .field = &Configuration::debugKernelFilter, .isPattern = true},
    {"trace.debugger.alwaysAttach", &Configuration::debugAlwaysAttach},
    {"trace.kernelTimer.enabled", &Configuration::timeKernels},
    {"trace.kernelTimer.outputFile", &Configuration::kernelTimesFile},
    {"trace.profiler.enabled", &Configuration::profile},
    {"trace.waitForProfilerStart", &Configuration::waitForProfilerStart},
    {"trace.x86Trace", &Configuration::macsimTrace},
    {"trace.macsimNvbitTrace", &Configuration::macsimNvbitTrace},
    {"trace.accelSimTrace", &Configuration::accelSimTrace},
    {"trace.plugins", &Configuration::plugins},

    {"executive.engine", &Configuration::engine, "auto|interpreter|jit"},
    {"executive.simd", &Configuration::simd, "auto|avx512|avx2|portable"},
    {"executive.workerThreadLimit", &Configuration::workers, {}, 0, 4096},
    {"executive.seed", &Configuration::seed},
    {"executive.schedules", &Configuration::schedules, {}, 1, 1 << 20},
    {"executive.device", &Configuration::device, "auto|t4|a100|rtx4090|h100|b200|rtx5090"},
    {"executive.deviceCount", &Configuration::deviceCount, {}, 0, 64},
    {"executive.memoryMegabytes", &Configuration::memoryMegabytes, {}, 0, 1 << 20},
    {"executive.multiprocessors", &Configuration::multiprocessors, {}, 0, 1024},
    {"executive.kernelTimeout", &Configuration::kernelTimeout},
    {"executive.timeLimit", &Configuration::timeLimit},
    {"executive.hostPatience", &Configuration::hostPatience},

    {"report.files", &Configuration::reportFiles},
    {"report.failOn", &Configuration::failOn, "error|warning"},
    {"report.errorExitCode", &Configuration::errorExitCode, {}, 0, 255},
    {"report.incompleteExitCode", &Configuration::incompleteExitCode, {}, 0, 255},
    {"report.haltOnFirst", &Configuration::haltOnFirst},
    {"report.requireLaunch", &Configuration::requireLaunch},
    {"report.showKnown", &Configuration::showKnown},
    {"report.quiet", &Configuration::quiet},
    {"report.progressAfter", &Configuration::progressAfter},
    {"report.sourceRoot", &Configuration::sourceRoot},
    {"report.suppressions", &Configuration::suppressions},
};
// clang-format on

}  // namespace cudaemu::config
