#include "analysis/reports/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/text.h"
#include "analysis/reports/sources.h"

namespace cudaemu::analysis {
namespace {

constexpr size_t kMostNamed = 3;

// Parameters of the terminal's "select graphic rendition".
constexpr std::string_view kError = "1;31";
constexpr std::string_view kWarning = "1;33";
constexpr std::string_view kPlace = "36";
constexpr std::string_view kSource = "1";
constexpr std::string_view kHint = "32";

std::string paint(const TextStyle& style, std::string_view colour, std::string_view text) {
  return style.isColoured ? fmt::format("\x1b[{}m{}\x1b[0m", colour, printable(text)) : printable(text);
}

std::string headline(const Finding& finding, const TextStyle& style) {
  if (finding.isKnown()) return paint(style, kWarning, "known: " + finding.message);
  return finding.severity == Severity::Warning ? paint(style, kWarning, "warning: " + finding.message)
                                               : paint(style, kError, finding.message);
}

std::string deviceSites(const Finding& finding, const TextStyle& style) {
  struct Row {
    std::string who, where, what;
    Stack callers;
  };
  std::vector<Row> rows;
  size_t whoWidth = 0;
  size_t whereWidth = 0;
  for (const FindingSite& site : finding.sites) {
    if (!site.thread) continue;
    Row row{whoDidWhat(finding, site), "PTX", site.instruction, shownFrames(site.stack)};
    if (!row.callers.empty()) {
      if (const StackFrame& frame = row.callers[0]; !frame.file.empty())
        std::tie(row.where, row.what) = std::pair(placeOf(frame), sourceLine(frame, style.report));
      row.callers.erase(row.callers.begin());
    }
    whoWidth = std::max(whoWidth, row.who.size());
    whereWidth = std::max(whereWidth, row.where.size());
    rows.push_back(std::move(row));
  }
  std::string text;
  for (const Row& row : rows) {
    text +=
        fmt::format("  {:{}}  {}    {}\n", printable(row.who), whoWidth,
                    paint(style, kPlace, fmt::format("{:{}}", row.where, whereWidth)), paint(style, kSource, row.what));
    for (const StackFrame& frame : row.callers) {
      text += fmt::format("      called from {}(){}\n", printable(frame.function),
                          frame.file.empty() ? "" : " at " + paint(style, kPlace, placeOf(frame)));
    }
  }
  if (std::ranges::count(rows, "PTX", &Row::where) != 0) text += "  Build with -lineinfo to see source lines here.\n";
  return text;
}

std::string hostSite(const FindingSite& site, const TextStyle& style) {
  if (site.stack.empty()) return printable(site.action);
  const StackFrame frame = shownFrame(site);
  if (frame.file.empty())
    return printable(fmt::format("{} in {}() (build with -g for the line)", site.action, frame.function));
  return fmt::format("{} at {} in {}()", printable(site.action), paint(style, kPlace, placeOf(frame)),
                     printable(frame.function));
}

std::string producers(const Finding& finding) {
  std::string text;
  size_t named = 0;
  for (const Producer& producer : finding.seenBy) {
    if (named++ < kMostNamed) text += (text.empty() ? "hit by " : "; ") + printable(toText(producer));
  }
  return named > kMostNamed ? fmt::format("{}; and {} more", text, named - kMostNamed) : text;
}

}  // namespace

std::string whoDidWhat(const Finding& finding, const FindingSite& site) {
  if (!site.thread) return site.action;
  const bool oneBlock = std::ranges::all_of(
      finding.sites, [&](const FindingSite& each) { return !each.block || each.block == finding.sites[0].block; });
  const std::string block = oneBlock || !site.block ? "" : fmt::format("block {} ", toText(*site.block));
  return fmt::format("{}thread {} {}", block, toText(*site.thread), site.action);
}

std::string toText(const Finding& finding, const TextStyle& style) {
  std::vector<std::string> lines;
  for (const std::string& note : finding.notes) lines.push_back(printable(note));
  for (const FindingSite& site : finding.sites) {
    // Without checks, host calls keep no stack.
    const bool saysNothing = site.stack.empty() && site.role != "read" && site.role != "write";
    if (!site.thread && !saysNothing) lines.push_back(hostSite(site, style));
  }
  if (finding.count > 1) {
    const std::string seen = fmt::format("seen {} times", finding.count);
    lines.size() > finding.notes.size() ? lines.back() += "; " + seen : lines.emplace_back(seen);
  }
  // Ranks share one terminal, so each says which it is.
  if (!finding.seenBy.empty() && (style.report != nullptr || finding.seenBy.begin()->rank))
    lines.push_back(producers(finding));
  if (finding.seed) lines.push_back(fmt::format("repeat it with --seed {} --threads 1", *finding.seed));
  if (finding.isKnown()) lines.push_back(paint(style, kHint, "reason: " + finding.knownReason));
  if (!finding.hint.empty()) lines.push_back(paint(style, kHint, "hint: " + finding.hint));
  std::string text = fmt::format("cudaemu: {}\n{}", headline(finding, style), deviceSites(finding, style));
  for (const std::string& line : lines) text += fmt::format("  {}\n", line);
  return text;
}

std::string toBriefText(const Finding& finding, const TextStyle& style) {
  const StackFrame frame = mainFrame(finding);
  return fmt::format("  {}{}\n    {}\n", frame.file.empty() ? "" : paint(style, kPlace, placeOf(frame)) + ": ",
                     headline(finding, style), producers(finding));
}

std::string summarise(const Report& report) {
  std::string text = counted(report.launches, "launch", "launches");
  if (report.checkedLaunches == report.launches) {
    text += " checked";
  } else {
    text += report.checkedLaunches == 0 ? " run unchecked" : fmt::format(" run, {} checked", report.checkedLaunches);
  }
  size_t named = 0;
  for (const auto& [kernel, count] : report.leftOut) {
    if (named++ < kMostNamed)
      text += fmt::format("{}{} of {}()", named == 1 ? " (left out: " : ", ", count, printable(kernel));
  }
  if (named != 0) text += named > kMostNamed ? ", and others)" : ")";
  if (report.operators != 0) text += fmt::format(", {} run on the CPU", counted(report.operators, "PyTorch operator"));
  text += ", " + (report.findings.empty() ? "no findings" : counted(report.findings.size(), "finding"));
  if (const size_t suppressed = report.suppressedCount()) text += fmt::format(", {} suppressed", suppressed);
  if (!report.known.empty()) text += fmt::format(", {} known in libraries (--show-known)", report.known.size());
  return report.incomplete.empty() ? text : text + "; the run is incomplete";
}

}  // namespace cudaemu::analysis
