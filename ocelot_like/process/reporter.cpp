#include "ocelot_like/process/reporter.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/json.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/suppressions.h"
#include "ocelot_like/process/debugging.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/process/interruption.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"
#include "ocelot_like/run/process_table.h"
#include "ocelot_like/run/terminal.h"
#include "ocelot_like/run/time_limit.h"

namespace cudaemu::process {
namespace {

/// Past these, a linked program leaves findings to the next save that it can afford.
constexpr size_t kMostSavedAtOnce = 50;

constexpr size_t kMostVariantsTold = 3;
constexpr std::chrono::seconds kLongestHold{30};

constexpr size_t kReserveBytes = 8 << 20;

/// Empty without a launcher. A process may outlive its own, which takes its folder away, but not the outermost.
std::string launchersFolder() {
  const char* own = run::runVariable(run::kRunFolderVariable);
  const char* table = run::runVariable(run::kProcessTableVariable);
  const auto isGone = [](const char* path) { return path == nullptr || (access(path, F_OK) != 0 && errno == ENOENT); };
  if (own == nullptr || isGone(table)) return {};
  const std::string outermost = std::filesystem::path(table).parent_path();
  return isGone(own) && std::string_view(own).starts_with(outermost) ? outermost : own;
}

}  // namespace

using analysis::Report;

Reporter::Reporter(const config::Configuration& configuration, CurrentTest& test)
    : configuration_(configuration),
      test_(test),
      collector_({std::bind_front(&Reporter::onFinding, this), std::bind_front(&Reporter::onIncomplete, this),
                  std::bind_front(&Reporter::saveIfAffordable, this), std::bind_front(&Reporter::onMore, this)},
                 {run::leastThatFails(configuration), config::readSuppressions(configuration),
                  std::bind_front(&CurrentTest::producer, &test)}) {
  if (const std::string folder = launchersFolder(); !folder.empty()) {
    runFile_ = run::newRunFile(folder);
  } else {
    shared_.emplace(configuration_).write({.incomplete = {analysis::kUnfinished}});
  }
}

void Reporter::onFinding(const Report& report, const analysis::Finding& finding) {
  findings_ = report.findings.size();
  statusSoFar_ = run::exitStatus(configuration_, report, 0);
  const bool halts = configuration_.haltOnFirst && report.fails();
  if (halts) isOver_ = true;
  const bool isHeld = finding.mayWiden() && hasLauncher() && !configuration_.haltOnFirst && !configuration_.debug;
  if (isHeld) held_[finding.faultyLines()] = std::chrono::steady_clock::now();
  // Saving comes first, as a closed pipe on stderr ends the process.
  const bool mayWait = !hasLauncher() && findings_ > kMostSavedAtOnce;
  if (halts || !(saveIfAffordable(report) || saveAlone(finding) || mayWait)) save(report);
  if (report.fails(finding)) test_.failParentsTest(analysis::toText(finding));
  if (!isHeld) tell(finding);
  if (!halts) return;
  std::fflush(nullptr);
  endProcess(statusSoFar_);
}

void Reporter::onMore(const Report& report, const analysis::Finding& finding, bool isStronger) {
  const bool isHeld = held_.contains(finding.faultyLines());
  if (isHeld && finding.mayWiden()) return;
  const analysis::StackFrame frame = analysis::mainFrame(finding);
  if (isStronger) {
    held_.erase(finding.faultyLines());
    save(report);
    if (!isHeld) run::say("threads that are further apart have met in a race above, so this replaces it:");
    run::print(analysis::toText(finding, {.isColoured = run::wantsColour()}));
  } else if (finding.variants.size() <= kMostVariantsTold) {
    run::say(fmt::format(
        "note: the finding {} also happens {}",
        frame.file.empty() ? "in " + analysis::withShortNames(frame.function + "()") : "at " + analysis::placeOf(frame),
        analysis::describeRoute(finding, finding.variants.back())));
  }
}

void Reporter::tell(const analysis::Finding& finding) {
  if (isNews(finding)) run::print(analysis::toText(finding, {.isColoured = run::wantsColour()}));
}

void Reporter::tellHeld(const Report& report, std::chrono::seconds leastAge) {
  for (auto finding = report.findings.begin(); !held_.empty() && finding != report.findings.end(); ++finding) {
    const auto entry = finding->mayWiden() ? held_.find(finding->faultyLines()) : held_.end();
    if (entry == held_.end() || std::chrono::steady_clock::now() - entry->second < leastAge) continue;
    held_.erase(entry);
    revisionSaved_ = 0;
    tell(*finding);
  }
}

void Reporter::tellAll() {
  collector_.settle();
  collector_.inspect([&](const Report& report) {
    tellHeld(report, {});
    save(report);
  });
}

void Reporter::onIncomplete(const Report& report, const std::string& reason) {
  statusSoFar_ = run::exitStatus(configuration_, report, 0);
  save(report);
  test_.failParentsTest(run::lineOf("incomplete: " + analysis::withShortNames(reason)));
  run::say("incomplete: " + analysis::withShortNames(reason));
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
  loneFiles_.push_back(run::newRunFile(runFile_.substr(0, runFile_.rfind('/'))));
  config::writeFile(loneFiles_.back(), analysis::toJson(withHeldApart({.findings = {std::move(finding)}})));
  return true;
} catch (const config::Error&) {
  return false;
}

void Reporter::saveChanges() {
  collector_.inspect([&](const Report& report) { tellHeld(report, kLongestHold); });
  if (collector_.revision() != revisionSaved_ || (hasLauncher() && launches_ != launchesSaved_))
    collector_.inspect(std::bind_front(&Reporter::saveIfAffordable, this));
}

void Reporter::countLaunch() {
  collector_.countLaunch(configuration_.checksAnything());
  const uint64_t count = ++launches_;
  // A process that ends by `_exit` still leaves a fair count.
  if (std::has_single_bit(count)) collector_.inspect(std::bind_front(&Reporter::save, this));
}

Report Reporter::withHeldApart(Report report) const {
  const auto isHeld = [&](const analysis::Finding& finding) { return held_.contains(finding.faultyLines()); };
  std::ranges::copy_if(report.findings, std::back_inserter(report.provisional), isHeld);
  std::erase_if(report.findings, isHeld);
  return report;
}

bool Reporter::save(const Report& report) {
  using enum run::ProcessTable::ReportState;
  revisionSaved_ = collector_.revision();
  launchesSaved_ = report.launches;
  try {
    if (hasLauncher()) {
      config::writeFile(runFile_, held_.empty() ? analysis::toJson(report) : analysis::toJson(withHeldApart(report)));
      for (const std::string& file : std::exchange(loneFiles_, {})) std::remove(file.c_str());
    } else if (savesFiles() || configuration_.timeKernels) {
      Report soFar = report;
      if (!isOver_) soFar.incomplete.emplace_back(analysis::kUnfinished);
      shared_->write(soFar);
    }
  } catch (const std::exception& error) {
    run::ProcessTable::declare(Failing);
    if (std::exchange(lastComplaint_, error.what()) != error.what()) run::say(error.what());
    return false;
  }
  run::ProcessTable::declare(isOver_ ? Concluded : Working);
  return true;
}

int Reporter::conclude(int programStatus) {
  collector_.settle();
  if (configuration_.requireLaunch && !hasLauncher() && launches_ == 0)
    collector_.addIncomplete("no kernel was launched, and report.requireLaunch asks for one");
  isOver_ = true;
  int status = 0;
  collector_.inspect([&](const Report& report) {
    tellHeld(report, {});
    const bool isSaved = save(report);
    if (!hasLauncher()) run::sayKnown(configuration_, report);
    if (!hasLauncher()) run::sayMeasurements(configuration_, report);
    status = run::exitStatus(configuration_, report, programStatus & 0xff);  // To the parent, `exit(256)` is 0.
    if (status == 0 && !isSaved) status = static_cast<int>(configuration_.incompleteExitCode);
  });
  return status;
}

void Reporter::keepMemoryInReserve() {
  void* pages = mmap(nullptr, kReserveBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages != MAP_FAILED) reserve_ = pages;
}

void Reporter::noteFailure(const char* call, const std::exception& error) try {
  if (void* pages = reserve_.exchange(nullptr)) munmap(pages, kReserveBytes);
  collector_.addIncomplete(fmt::format("{} failed: {}", call, causeOf(error)));
} catch (const std::exception&) {
  exitUnreported(error, static_cast<int>(configuration_.incompleteExitCode));
}

void Reporter::abandonDeviceWork(const std::exception& error) try {
  abandoning_.lock();  // Other workers that fail wait here for the end.
  noteFailure("work on the device", error);
  concludeEarly();
} catch (const std::exception&) {
  exitUnreported(error, static_cast<int>(configuration_.incompleteExitCode));
}

void Reporter::abandonProgram(const std::string& reason) {
  abandoning_.lock();
  if (statusSoFar_ == 0) collector_.addIncomplete(reason);
  concludeEarly();
}

void Reporter::endOutOfTime() {
  abandoning_.lock();
  collector_.addIncomplete(run::describeTimeLimit(configuration_));
  if (!hasLauncher() && !configuration_.quiet) collector_.inspect(run::sayClosingLines);
  concludeEarly();
}

void Reporter::concludeEarly() {
  const int status = conclude(0);
  flushProgramsOutput();
  endProcess(status != 0 ? status : static_cast<int>(configuration_.incompleteExitCode));
}

}  // namespace cudaemu::process
