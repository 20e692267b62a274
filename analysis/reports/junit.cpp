// JUnit XML, as Jenkins and GitLab read it: a case for each finding, and one for each reason for incompleteness.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/formats.h"
#include "analysis/reports/markup.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"

namespace cudaemu::analysis {
namespace {

std::string escapedLines(std::string_view text) {
  std::string result;
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
    result += escaped(text.substr(0, end)) + '\n';
  return result;
}

class Cases {
 public:
  /// Readers take two cases of one name for the same.
  void add(std::string_view group, const std::string& name, std::string_view body, std::string_view file = {}) {
    const unsigned repeat = ++names_[fmt::format("{} {}", group, name)];
    text += fmt::format("    <testcase classname=\"cudaemu.{}\" name=\"{}{}\"{}>\n      {}\n    </testcase>\n",
                        escaped(group), escaped(name), repeat == 1 ? "" : fmt::format(" ({})", repeat),
                        file.empty() ? "" : fmt::format(" file=\"{}\"", escaped(file)), body);
    ++count;
  }

  std::string text;
  size_t count = 0;

 private:
  std::map<std::string, unsigned> names_;
};

}  // namespace

std::string toJunit(const Report& report) {
  Cases cases;
  size_t failures = 0;
  for (const Finding& finding : report.shown()) {
    const StackFrame frame = mainFrame(finding);
    const std::string name = fmt::format("{} in {}(){}", finding.kind,
                                         finding.kernel.empty() ? frame.function : functionName(finding.kernel),
                                         frame.file.empty() ? "" : " at " + placeOf(frame));
    const std::string text = escapedLines(toText(finding, {.report = &report}));
    failures += report.fails(finding) ? 1 : 0;
    cases.add(finding.kind, name,
              report.fails(finding) ? fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                                                  escaped(finding.kind), escaped(headlineOf(finding)), text)
                                    : fmt::format("<system-out>{}</system-out>", text),
              relativePath(report, frame.file));
  }
  for (const std::string& reason : report.incomplete) {
    cases.add(kIncompleteKind, clipped(reason, 100),
              fmt::format(R"(<error type="incomplete" message="{0}">{0}</error>)", escaped(reason)));
  }
  // Some readers fail a file with no case.
  const std::string summary = fmt::format("<system-out>{}</system-out>", escaped(summarise(report)));
  if (report.verdict() == "clean") cases.add("run", "checks", summary);
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="{0}" failures="{1}" errors="{2}">
  <testsuite name="cudaemu" tests="{0}" failures="{1}" errors="{2}" skipped="0">
{3}    {4}
  </testsuite>
</testsuites>
)",
                     cases.count, failures, report.incomplete.size(), cases.text, summary);
}

}  // namespace cudaemu::analysis
