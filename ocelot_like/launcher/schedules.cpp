// `cudaemu run --schedules N`. The first run is the user's usual one, with its output. The others only add findings.

#include <fmt/core.h>

#include <span>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/text.h"
#include "ocelot_like/launcher/repeated_input.h"
#include "ocelot_like/launcher/trial.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"
#include "ocelot_like/run/terminal.h"

namespace cudaemu::launcher {
namespace {

void stopMeasuring(config::Configuration& configuration) {
  configuration.profile = configuration.timeKernels = false;
  for (const auto& [format, field] : run::kTraceFormats) (configuration.*field).enabled = false;
}

/// Tells of what a run has added to `all`. Only the first run's processes could speak for themselves.
void tellNews(const analysis::Report& all, const analysis::Report& before, bool isFirst) {
  for (const analysis::Finding& finding : std::span(all.findings).subspan(before.findings.size())) {
    if (isFirst) {
      run::say(
          fmt::format("--seed {} --threads 1 repeats: {}", finding.seed.value_or(0), analysis::headlineOf(finding)));
    } else {
      run::print(analysis::toText(finding, {run::wantsColour()}));
    }
  }
  if (isFirst) return;
  for (const std::string& reason : std::span(all.incomplete).subspan(before.incomplete.size()))
    run::say("incomplete: " + analysis::withShortNames(reason));
}

bool endsSeries(const config::Configuration& configuration, const Trial& latest, const analysis::Report& all) {
  return !latest.ending.hasStarted || latest.ending.interruption != 0 || latest.ending.isOutOfTime ||
         all.launches == 0 || (configuration.haltOnFirst && all.fails());
}

}  // namespace

int exploreSchedules(config::Configuration configuration, const Arguments& command) {
  run::prepareOutputs(configuration);
  const int64_t most = std::exchange(configuration.schedules, 1);
  if (configuration.workers == 0) configuration.workers = 1;  // Or a seed would not repeat the order of kernels.
  config::Configuration next = configuration;
  RepeatedInput input;
  Trial all{{.leastThatFails = run::leastThatFails(configuration)}, {0, 0}};
  int64_t tried = 0;
  for (bool goesOn = true; goesOn && tried < most; ++tried) {
    const Trial trial = runTrial(next, command, {&all.report, {input.open(), tried != 0}});
    const analysis::Report before = all.report;
    all.report.merge(trial.report);
    tellNews(all.report, before, tried == 0);
    // A process exits with its own verdict, which the merged report gives anyway.
    if (all.ending.status == 0 && trial.ending.status != run::exitStatus(configuration, trial.report, 0)) {
      all.ending = trial.ending;
      if (tried != 0 && trial.ending.status != 0)
        run::say(
            fmt::format("with --seed {} --threads 1, the program's exit status is {}", next.seed, trial.ending.status));
    }
    goesOn = !endsSeries(configuration, trial, all.report);
    next.seed = next.seed == INT64_MAX ? 0 : next.seed + 1;
    stopMeasuring(next);
  }
  if (!configuration.quiet && all.ending.hasStarted)
    run::say(fmt::format("tried {}", analysis::counted(static_cast<uint64_t>(tried), "schedule")));
  return sumUp(configuration, all);
}

}  // namespace cudaemu::launcher
