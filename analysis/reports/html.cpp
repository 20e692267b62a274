// One page with no script, which loads nothing.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/reports/formats.h"
#include "analysis/reports/markup.h"
#include "analysis/reports/pictures.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"

namespace cudaemu::analysis {
namespace {

constexpr std::string_view kStyleSheet =
#include "report_css.inc"
    ;

/// An element that holds anyone's text.
std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escaped(text));
}

std::string fullPlace(const Report& report, const StackFrame& frame) {
  return frame.file.empty() ? "" : fmt::format("{}:{}", relativePath(report, frame.file), frame.line);
}

/// The quoted lines around one.
Excerpt linesAround(const Report& report, const std::string& file, uint32_t line, uint32_t reach) {
  const auto found = report.sources.find(file);
  if (found == report.sources.end()) return {};
  return {found->second.lower_bound(line - std::min(line, reach)),
          found->second.upper_bound(line + std::min(UINT32_MAX - line, reach))};
}

std::string siteView(const Report& report, const Finding& finding, const FindingSite& site) {
  const StackFrame frame = shownFrame(site);
  const bool isAccess = site.role == "read" || site.role == "write";
  const bool leads = isAccess || site.thread || &site == finding.sites.data();
  std::string html =
      fmt::format(R"(<div class="site {}"><h4>{} <span>{} {}</span></h4>)", isAccess ? site.role : "call",
                  escaped(whoDidWhat(finding, site)), escaped(fullPlace(report, frame)),
                  frame.function.empty() ? "" : escaped(withShortNames("in " + frame.function + "()")));
  const Excerpt lines = linesAround(report, frame.file, frame.line, leads ? kContextLines : 0);
  html += R"(<div class="scroll"><table class="source">)";
  for (const auto& [line, text] : lines)
    html += fmt::format("<tr{}><th>{}</th>{}</tr>\n", line == frame.line ? R"( class="hit")" : "", line,
                        element("td", text));
  if (lines.empty() && !site.instruction.empty())
    html += fmt::format(R"(<tr class="hit"><th>{}</th>{}</tr>)", site.thread ? "PTX" : "API",
                        element("td", site.instruction));
  html += "</table></div>";
  if (frame.file.empty())
    html += element("p", fmt::format("Build with {} to see the source here.", site.thread ? "-lineinfo" : "-g"));
  if (site.stack.size() > 1) {
    html += "<details><summary>Stack</summary><ol>";
    for (const StackFrame& each : site.stack)
      html += element("li", withShortNames(each.function + "() ") + fullPlace(report, each));
    html += "</ol></details>";
  }
  return html + "</div>\n";
}

std::string badge(const Finding& finding) {
  if (finding.isKnown()) return fmt::format(R"(<span class="badge clean">known: {}</span>)", escaped(finding.kind));
  return fmt::format(R"(<span class="badge {}">{}{}</span>)", finding.severity == Severity::Error ? "error" : "warning",
                     finding.severity == Severity::Error ? "" : "warning: ", escaped(finding.kind));
}

std::string findingView(const Report& report, const Finding& finding, size_t number) {
  constexpr size_t kMostShownOpen = 5;
  std::string html = fmt::format(R"(<article id="finding-{}"><h3>{} {}</h3><div class="columns"><div class="story">)",
                                 number, badge(finding), escaped(headlineOf(finding)));
  for (const std::string& note : finding.notes) html += element("p", note);
  if (!finding.variants.empty()) html += element("p", describeVariants(finding));
  html += bytesPicture(finding) + orderPicture(finding);
  if (finding.isKnown()) html += fmt::format(R"(<p class="hint"><b>Reason:</b> {}</p>)", escaped(finding.knownReason));
  if (!finding.hint.empty()) html += fmt::format(R"(<p class="hint"><b>Hint:</b> {}</p>)", escaped(finding.hint));
  html += fmt::format("<details{}><summary>Seen {}</summary><ul>",
                      finding.seenBy.size() > kMostShownOpen ? "" : " open", counted(finding.count, "time"));
  for (const Producer& producer : finding.seenBy) html += element("li", toText(producer));
  html += "</ul></details></div><div>";
  for (const FindingSite& site : finding.sites) html += siteView(report, finding, site);
  return html + "</div></div></article>\n";
}

std::string findingsView(const Report& report) {
  const std::vector<Finding> findings = report.shown();
  if (findings.empty()) return {};
  std::string index;
  std::string articles;
  size_t number = 0;
  for (const Finding& finding : findings) {
    articles += findingView(report, finding, ++number);
    index += fmt::format(R"(<li>{} <a href="#finding-{}">{}</a> <span>{}</span></li>)", badge(finding), number,
                         escaped(headlineOf(finding)), escaped(fullPlace(report, mainFrame(finding))));
  }
  return fmt::format("<h2>Findings</h2>{}\n{}", number == 1 ? "" : "<nav><ol>" + index + "</ol></nav>", articles);
}

std::string incompleteView(const Report& report) {
  if (report.incomplete.empty()) return {};
  std::string html = R"(<h2>Not run or not checked</h2><ul class="incomplete">)";
  for (const std::string& reason : report.incomplete) html += element("li", reason);
  return html + "</ul>\n";
}

std::string suppressionsView(const Report& report) {
  if (report.suppressions.empty()) return {};
  std::string html =
      R"(<h2>Suppressions</h2><table class="rules"><tr><th>Patterns</th><th>Reason</th><th>Hid</th></tr>)";
  for (const auto& [rule, hidden] : report.suppressions) {
    const std::string hid =
        fmt::format("{}, seen {}", counted(hidden.digests.size(), "finding"), counted(hidden.count, "time"));
    html += fmt::format("<tr>{}{}{}</tr>\n", element("td", rule.patterns()), element("td", rule.reason),
                        hidden.digests.empty() ? "<td><b>matched nothing</b></td>" : element("td", hid));
  }
  return html + "</table>\n";
}

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string countCells(const Counts& counts, uint64_t runCost) {
  const auto unlessZero = [](uint64_t count) { return count == 0 ? "" : std::to_string(count); };
  return fmt::format(
      "<td>{:.1f}%</td><td>{}</td><td>{:.1f}</td><td>{}</td><td>{}</td><td>{}</td>",
      100 * ratio(counts.cost(), runCost), counts.instructions, ratio(counts.lanes, counts.instructions),
      unlessZero(counts.divergentBranches),
      counts.globalRequests == 0 ? "" : fmt::format("{:.1f}", ratio(counts.globalSectors, counts.globalRequests)),
      unlessZero(counts.bankConflicts));
}

std::string heatMap(const Report& report, const KernelProfile& kernel, uint64_t runCost) {
  std::map<SourceLine, std::string> rows;
  uint64_t hottest = 0;
  for (const auto& [place, counts] : kernel.lines) {
    rows[place];
    for (const auto& [line, text] : linesAround(report, place.file, place.line, kContextLines))
      rows[{place.file, line}] = text;
    hottest = std::max(hottest, counts.cost());
  }
  std::string html =
      R"(<div class="scroll"><table class="source heat"><tr><th></th><th></th><th>Cost</th>)"
      "<th>Instructions</th><th>Lanes</th><th>Divergent</th><th>Sectors/request</th><th>Conflicts</th></tr>";
  const SourceLine* previous = nullptr;
  for (const auto& [place, text] : rows) {
    if (previous == nullptr || previous->file != place.file || previous->line + 1 != place.line) {
      html += fmt::format(R"(<tr class="file"><th></th><td colspan="7">{}</td></tr>)",
                          escaped(place.file.empty() ? "PTX" : relativePath(report, place.file)));
    }
    const auto counts = kernel.lines.find(place);
    const bool ran = counts != kernel.lines.end();
    html += fmt::format("<tr style=\"--heat:{:.2f}\"><th>{}</th>{}{}</tr>\n",
                        ran ? ratio(counts->second.cost(), hottest) : 0, place.line, element("td", text),
                        ran ? countCells(counts->second, runCost) : "");
    previous = &place;
  }
  return html + "</table></div>";
}

std::string profileView(const Report& report) {
  std::multimap<uint64_t, const KernelProfile*, std::greater<>> kernels;
  uint64_t cost = 0;
  for (const auto& [signature, kernel] : report.measurements.profile)
    cost += kernels.emplace(kernel.total().cost(), &kernel)->first;
  if (kernels.empty()) return {};
  std::string html =
      "<h2>Profile</h2><p>A line's cost is its PTX warp instructions, sectors and bank conflicts, as a share of the "
      "run's. It is not a time.</p>";
  for (const auto& [own, kernel] : kernels) {
    html += fmt::format("<article><h3>{}() <span>{:.1f}%, {}, {}</span></h3>{}</article>\n", escaped(kernel->function),
                        100 * ratio(own, cost), counted(kernel->launchCount(), "launch", "launches"),
                        counted(kernel->blocks, "block"), heatMap(report, *kernel, cost));
  }
  return html;
}

}  // namespace

std::string toHtml(const Report& report) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>cudaemu: {0}</title>
<style>{1}</style>
</head>
<body>
<header><h1>cudaemu <span class="badge {2}">{2}</span></h1><p>{0}</p></header>
{3}{4}{5}{6}</body>
</html>
)",
                     escaped(summarise(report)), kStyleSheet, report.verdict(), incompleteView(report),
                     findingsView(report), suppressionsView(report), profileView(report));
}

}  // namespace cudaemu::analysis
