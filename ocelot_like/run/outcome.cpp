#include "ocelot_like/run/outcome.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "analysis/findings/text.h"
#include "analysis/reports/formats.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"
#include "emulator/host/clock.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/run/terminal.h"

namespace cudaemu::run {

std::string newRunFile(std::string_view folder) {
  return fmt::format("{}/{:020}-{}.json", folder, emulator::steadyNanoseconds(), getpid());
}

std::string lineOf(std::string_view text) { return "cudaemu: " + analysis::printable(text) + '\n'; }

void say(std::string_view text) { print(lineOf(text)); }

void sayKnown(const config::Configuration& configuration, const analysis::Report& report) {
  if (!configuration.showKnown) return;
  // A stored report has its own quotes of the source.
  const analysis::TextStyle style{wantsColour(), report.sources.empty() ? nullptr : &report};
  for (const analysis::Finding& finding : report.known) print(analysis::toText(finding, style));
}

void sayClosingLines(const analysis::Report& report) {
  for (const auto& [folder, trace] : report.measurements.traces) {
    say(fmt::format("wrote {} with {} to {}", analysis::counted(trace.launches, "launch", "launches"),
                    analysis::counted(trace.instructions, "warp instruction"), folder));
  }
  for (const auto& [rule, hidden] : report.suppressions) {
    if (hidden.digests.empty()) say("note: a suppression matched nothing: " + rule.patterns());
  }
  say(analysis::summarise(report));
}

analysis::Severity leastThatFails(const config::Configuration& configuration) {
  return configuration.failOn == "warning" ? analysis::Severity::Warning : analysis::Severity::Error;
}

int exitStatus(const config::Configuration& configuration, const analysis::Report& report, int programStatus) {
  if (programStatus != 0) return programStatus;
  if (configuration.errorExitCode != 0 && report.fails()) return static_cast<int>(configuration.errorExitCode);
  return report.incomplete.empty() ? 0 : static_cast<int>(configuration.incompleteExitCode);
}

void writeReports(const config::Configuration& configuration, analysis::Report report) {
  if (configuration.timeKernels)
    config::writeFile(configuration.kernelTimesFile, analysis::toJson(report.measurements.kernelTimes));
  if (configuration.reportFiles.empty()) return;
  report.settle();
  report.showsKnown = configuration.showKnown;
  report.sourceRoot = configuration.sourceRoot.empty() ? analysis::findSourceRoot(report) : configuration.sourceRoot;
  analysis::quoteSources(report);
  writeViews(configuration.reportFiles, report);
}

void writeViews(const std::vector<std::string>& paths, const analysis::Report& report) {
  for (const std::string& path : paths) {
    const auto* format = std::ranges::find_if(
        analysis::kReportFormats, [&](const analysis::ReportFormat& each) { return path.ends_with(each.extension); });
    if (format == analysis::kReportFormats.end())
      throw config::Error("cannot write " + path + ": a report's name must end in .json, .sarif, .html or .xml");
    std::error_code ignored;  // The write will say why.
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
    config::writeFile(path, format->write(report));
  }
}

}  // namespace cudaemu::run
