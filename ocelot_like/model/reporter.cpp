#include "ocelot_like/model/reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <chrono>

#include "analysis/findings/json.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/outputs.h"

namespace cudaemu::model {

using analysis::Report;
using config::say;

Reporter::Reporter(const config::Configuration& configuration)
    : configuration_(configuration),
      collector_({[this](const Report& report, const analysis::Finding& finding) { onFinding(report, finding); },
                  [this](const Report& report, const std::string& reason) {
                    say("incomplete: " + reason);
                    save(report);
                  },
                  [this](const Report& report) { onMeasured(report); }}) {
  if (const char* folder = std::getenv(config::kRunFolderVariable)) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
    runFile_ = fmt::format("{}/{:020}-{}.json", folder, now, getpid());
  } else {
    config::writeReports(configuration_, {.incomplete = {config::kUnfinished}});
  }
}

void Reporter::onFinding(const Report& report, const analysis::Finding& finding) {
  std::fputs(analysis::toText(finding).c_str(), stderr);
  const bool halts = configuration_.haltOnFirst && report.fails(config::leastThatFails(configuration_));
  if (halts) isOver_ = true;
  save(report);
  if (!halts) return;
  std::fflush(nullptr);
  _exit(config::exitStatus(configuration_, report, 0));
}

/// The report is saved after each launch until that has taken a while, and then for a twentieth of the time.
void Reporter::onMeasured(const Report& report) {
  constexpr int kShare = 20;
  const auto start = std::chrono::steady_clock::now();
  if (start < nextSave_) return;
  save(report);
  nextSave_ += kShare * (std::chrono::steady_clock::now() - start);
}

void Reporter::countLaunch() {
  collector_.countLaunch(configuration_.checksAnything());
  // A process that ends by `_exit` still leaves a fair count.
  if (std::has_single_bit(++launches_)) save(collector_.report());
}

void Reporter::save(const Report& report) {
  const std::scoped_lock lock(saving_);
  const size_t entries = report.findings.size() + report.incomplete.size();
  if (entries < entriesSaved_) return;  // Another thread has saved a later report since this copy was made.
  entriesSaved_ = entries;
  try {
    if (!runFile_.empty())
      return config::writeFile(runFile_, analysis::toJson(report, config::leastThatFails(configuration_)));
    Report soFar = report;
    if (!isOver_) soFar.incomplete.emplace_back(config::kUnfinished);
    config::writeReports(configuration_, soFar);
  } catch (const config::Error& error) {
    say(error.what());
  }
}

int Reporter::conclude(int programStatus) {
  if (configuration_.requireLaunch && runFile_.empty() && launches_ == 0)
    collector_.addIncomplete("no kernel was launched, and report.requireLaunch asks for one");
  isOver_ = true;
  const Report report = collector_.report();
  save(report);
  if (runFile_.empty()) config::sayMeasurements(configuration_, report);
  return config::exitStatus(configuration_, report, programStatus);
}

}  // namespace cudaemu::model
