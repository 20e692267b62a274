#include "ocelot_like/run/time_limit.h"

#include <fmt/core.h>

#include <chrono>

#include "analysis/findings/report.h"

namespace cudaemu::run {
namespace {

const std::chrono::steady_clock::time_point kLoadedAt = std::chrono::steady_clock::now();

}  // namespace

double secondsSoFar() { return std::chrono::duration<double>(std::chrono::steady_clock::now() - kLoadedAt).count(); }

bool isOutOfTime(const config::Configuration& configuration) {
  return configuration.timeLimit > 0 && !configuration.debug && secondsSoFar() >= configuration.timeLimit;
}

std::string describeTimeLimit(const config::Configuration& configuration) {
  return fmt::format("{}: it reached its time limit of {:g} s; raise --time-limit, or give the program less work",
                     analysis::kUnfinished, configuration.timeLimit);
}

}  // namespace cudaemu::run
