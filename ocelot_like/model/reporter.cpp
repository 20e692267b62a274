#include "ocelot_like/model/reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <utility>

#include "analysis/reports/json.h"
#include "analysis/reports/text.h"
#include "ocelot_like/config/environment.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/outputs.h"
#include "ocelot_like/config/roster.h"
#include "ocelot_like/config/suppressions.h"
#include "ocelot_like/config/terminal.h"
#include "ocelot_like/model/debugging.h"
#include "ocelot_like/model/last_resort.h"
#include "ocelot_like/model/tests.h"

namespace cudaemu::model {
namespace {

/// Past these, a linked program leaves findings to the next save that it can afford.
constexpr size_t kMostSavedAtOnce = 50;

constinit std::atomic<bool> isMade = false;

/// Empty without a launcher. A process may outlive its own, which takes its folder away, but not the outermost.
std::string launchersFolder() {
  const char* own = config::runVariable(config::kRunFolderVariable);
  const char* roster = config::runVariable(config::kRosterVariable);
  const auto isGone = [](const char* path) { return path == nullptr || (access(path, F_OK) != 0 && errno == ENOENT); };
  if (own == nullptr || isGone(roster)) return {};
  const std::string outermost = std::filesystem::path(roster).parent_path();
  return isGone(own) && std::string_view(own).starts_with(outermost) ? outermost : own;
}

}  // namespace

using analysis::Report;

Reporter::Reporter(const config::Configuration& configuration)
    : configuration_(configuration),
      collector_({std::bind_front(&Reporter::onFinding, this), std::bind_front(&Reporter::onIncomplete, this),
                  std::bind_front(&Reporter::saveIfAffordable, this)},
                 {config::leastThatFails(configuration), config::readSuppressions(configuration), witness}) {
  if (const std::string folder = launchersFolder(); !folder.empty()) {
    runFile_ = config::newRunFile(folder);
  } else {
    shared_.emplace(configuration_).write({.incomplete = {analysis::kUnfinished}});
  }
  isMade = true;
}

bool Reporter::exists() { return isMade; }

void Reporter::onFinding(const Report& report, const analysis::Finding& finding) {
  findings_ = report.findings.size();
  statusSoFar_ = config::exitStatus(configuration_, report, 0);
  const bool halts = configuration_.haltOnFirst && report.fails();
  if (halts) isOver_ = true;
  // Saving comes first, as a closed pipe on stderr ends the process.
  const bool mayWait = !hasLauncher() && findings_ > kMostSavedAtOnce;
  if (halts || !(saveIfAffordable(report) || saveAlone(finding) || mayWait)) save(report);
  if (report.fails(finding)) failParentsTest(analysis::toText(finding));
  if (isNews(finding)) config::print(analysis::toText(finding, {.isColoured = config::wantsColour()}));
  if (!halts) return;
  std::fflush(nullptr);
  endProcess(statusSoFar_);
}

void Reporter::onIncomplete(const Report& report, const std::string& reason) {
  statusSoFar_ = config::exitStatus(configuration_, report, 0);
  save(report);
  failParentsTest(config::lineOf("incomplete: " + reason));
  config::say("incomplete: " + reason);
}

/// The report is saved each time until that has taken a while, and then for a twentieth of the time.
bool Reporter::saveIfAffordable(const Report& report) {
  constexpr int kShare = 20;
  const auto start = std::chrono::steady_clock::now();
  if (start < nextSave_) return false;
  save(report);
  nextSave_ += kShare * (std::chrono::steady_clock::now() - start);
  return true;
}

/// Writing the whole report for each of many findings would take quadratic time. The launcher can merge them instead.
bool Reporter::saveAlone(analysis::Finding finding) try {
  if (!hasLauncher()) return false;
  finding.count = 0;  // The run file will have it.
  loneFiles_.push_back(config::newRunFile(runFile_.substr(0, runFile_.rfind('/'))));
  config::writeFile(loneFiles_.back(), analysis::toJson(Report{.findings = {std::move(finding)}}));
  return true;
} catch (const config::Error&) {
  return false;
}

void Reporter::saveChanges() {
  if (collector_.revision() != revisionSaved_ || (hasLauncher() && launches_ != launchesSaved_))
    collector_.inspect(std::bind_front(&Reporter::saveIfAffordable, this));
}

void Reporter::countLaunch() {
  collector_.countLaunch(configuration_.checksAnything());
  const uint64_t count = launches_.load(std::memory_order_relaxed) + 1;
  launches_.store(count, std::memory_order_relaxed);
  // A process that ends by `_exit` still leaves a fair count.
  if (std::has_single_bit(count)) collector_.inspect(std::bind_front(&Reporter::save, this));
}

bool Reporter::save(const Report& report) {
  using enum config::Roster::Standing;
  revisionSaved_ = collector_.revision();
  launchesSaved_ = report.launches;
  try {
    if (hasLauncher()) {
      config::writeFile(runFile_, analysis::toJson(report));
      for (const std::string& file : std::exchange(loneFiles_, {})) std::remove(file.c_str());
    } else if (savesFiles() || configuration_.timeKernels) {
      Report soFar = report;
      if (!isOver_) soFar.incomplete.emplace_back(analysis::kUnfinished);
      shared_->write(soFar);
    }
  } catch (const std::exception& error) {
    config::Roster::declare(Failing);
    if (std::exchange(lastComplaint_, error.what()) != error.what()) config::say(error.what());
    return false;
  }
  config::Roster::declare(isOver_ ? Concluded : Working);
  return true;
}

int Reporter::conclude(int programStatus) {
  collector_.settle();
  if (configuration_.requireLaunch && !hasLauncher() && launches_ == 0)
    collector_.addIncomplete("no kernel was launched, and report.requireLaunch asks for one");
  isOver_ = true;
  int status = 0;
  collector_.inspect([&](const Report& report) {
    const bool isSaved = save(report);
    if (!hasLauncher()) config::sayKnown(configuration_, report);
    if (!hasLauncher()) config::sayMeasurements(configuration_, report);
    status = config::exitStatus(configuration_, report, programStatus & 0xff);  // To the parent, `exit(256)` is 0.
    if (status == 0 && !isSaved) status = static_cast<int>(configuration_.incompleteExitCode);
  });
  return status;
}

}  // namespace cudaemu::model
