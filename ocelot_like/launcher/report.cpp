// `cudaemu report`: merges JSON reports, and writes them in any format. It reads no source file.

#include <fmt/core.h>

#include <filesystem>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/json.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/suppressions.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/terminal.h"

namespace cudaemu::launcher {
namespace {

constexpr size_t kLargestReport = 1 << 30;

analysis::Report readReport(const std::string& path) {
  const std::string contents = config::readFile(path, kLargestReport);
  try {
    return analysis::reportFromJson(std::string_view(contents).substr(contents.starts_with("\xef\xbb\xbf") ? 3 : 0));
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();  // Boost ends it with a place in its own source.
    throw config::Error(
        fmt::format("{} is not a JSON report of cudaemu's: {}", path, cause.substr(0, cause.find(" ["))));
  }
}

/// Machines may have the checkout in different places, and a finding is the same on all of them.
analysis::Report readAll(const Arguments& paths) {
  analysis::Report all;
  for (const std::string& path : paths) {
    analysis::Report one = readReport(path);
    one.settle();
    if (all.findings.empty() && !one.findings.empty()) analysis::moveSourceRoot(all, one.sourceRoot);
    if (all.sourceRoot.empty()) all.sourceRoot = one.sourceRoot;
    analysis::moveSourceRoot(one, all.sourceRoot);
    all.merge(one);
  }
  return all;
}

}  // namespace

int mergeReports(const Arguments& arguments) {
  const Invocation invocation = parseOptions(arguments, Operands::Files);
  const config::Configuration& configuration = invocation.loaded.configuration;
  if (invocation.command.empty()) throw config::Error("there is no report to read; see cudaemu --help");
  analysis::Report report = readAll(invocation.command);
  const analysis::Severity least = run::leastThatFails(configuration);
  report.leastThatFails = invocation.valuesOf("fail-on").empty() ? std::min(least, report.leastThatFails) : least;
  if (!invocation.valuesOf("source-root").empty())
    report.sourceRoot = std::filesystem::absolute(configuration.sourceRoot).lexically_normal();
  report.showsKnown = configuration.showKnown;
  report.apply(config::readSuppressions(configuration));
  if (configuration.requireLaunch && report.launches == 0) report.incomplete.emplace_back(run::kNoLaunch);

  // Not the configuration's `report.files`, which are likely to be the inputs.
  const Arguments outputs = invocation.valuesOf("report");
  run::writeViews(outputs, report);
  const Arguments ruleFiles = invocation.valuesOf("write-suppressions");
  for (const std::string& path : ruleFiles) {
    const std::vector<analysis::Suppression> rules = config::suppressionsFor(report);
    config::writeFile(path, analysis::toJson(rules));
    run::say(fmt::format("wrote {} to {}", analysis::counted(rules.size(), "suppression"), path));
  }
  if (outputs.empty() && ruleFiles.empty()) {
    for (const analysis::Finding& finding : report.findings)
      run::print(analysis::toText(finding, {run::wantsColour(), &report}));
    run::sayKnown(configuration, report);
    for (const std::string& reason : report.incomplete) run::say("incomplete: " + analysis::withShortNames(reason));
  }
  if (!configuration.quiet) run::sayClosingLines(report);
  return ruleFiles.empty() ? run::exitStatus(configuration, report, 0) : 0;
}

}  // namespace cudaemu::launcher
