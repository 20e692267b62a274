#include "analysis/reports/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/findings/dialects.h"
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
  const std::string text = headlineOf(finding);
  if (finding.isKnown()) return paint(style, kWarning, "known: " + text);
  return finding.severity == Severity::Warning ? paint(style, kWarning, "warning: " + text)
                                               : paint(style, kError, text);
}

bool isOfLibrary(const StackFrame& frame) { return !frame.file.empty() && isLibraryFile(frame.file); }

std::string functionOf(const StackFrame& frame) { return printable(withShortNames(frame.function + "()")); }

/// A recursion takes one line, and so does a run of a library's frames.
std::string callerLines(const Stack& frames, const TextStyle& style) {
  std::string text;
  for (auto first = frames.begin(), end = first; first != frames.end(); first = end) {
    end = std::find_if(first, frames.end(), [&](const StackFrame& frame) {
      return isOfLibrary(*first) ? !isOfLibrary(frame) : frame != *first;
    });
    const StackFrame& last = end[-1];
    text += fmt::format("      called from {}{}", functionOf(last),
                        last.file.empty() ? "" : " at " + paint(style, kPlace, placeOf(last)));
    const auto count = static_cast<uint64_t>(end - first);
    if (count > 1)
      text += isOfLibrary(last) ? ", through " + counted(count - 1, "more library frame") : ", again and again";
    text += '\n';
  }
  return text;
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
    text += callerLines(row.callers, style);
  }
  if (std::ranges::count(rows, "PTX", &Row::where) != 0) text += "  Build with -lineinfo to see source lines here.\n";
  return text;
}

std::string hostSite(const FindingSite& site, const TextStyle& style) {
  std::string action = printable(withShortNames(site.action));
  if (site.stack.empty()) return action;
  const StackFrame frame = shownFrame(site);
  if (frame.file.empty()) return fmt::format("{} in {} (build with -g for the line)", action, functionOf(frame));
  return fmt::format("{} at {} in {}", action, paint(style, kPlace, placeOf(frame)), functionOf(frame));
}

/// If a library's kernel has all the device's lines, the line that called the library is the one that the user knows.
const FindingSite* leadingLaunch(const Finding& finding) {
  const auto hasOwnLine = [](const FindingSite& site) { return site.thread && !isOfLibrary(shownFrame(site)); };
  const auto launch = std::ranges::find(finding.sites, "launch", &FindingSite::role);
  if (launch == finding.sites.end() || !finding.sites[0].thread || std::ranges::any_of(finding.sites, hasOwnLine))
    return nullptr;
  const StackFrame frame = shownFrame(*launch);
  return frame.file.empty() || isOfLibrary(frame) ? nullptr : &*launch;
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
  const std::string block =
      oneBlock || !site.block ? "" : fmt::format("{} {} ", wordForBlock(finding), toText(*site.block));
  return fmt::format("{}thread {} {}", block, toText(*site.thread), site.action);
}

std::string describeRoute(const Finding& finding, const Finding& variant) {
  const std::string kernel = withShortNames(functionName(variant.kernel) + "()");
  if (variant.kernel != finding.kernel && !variant.kernel.empty()) return "in " + kernel;
  for (const FindingSite& site : variant.sites) {
    for (const StackFrame& frame : shownFrames(site.stack)) {
      const auto hasIt = [&](const FindingSite& own) { return std::ranges::count(own.stack, frame) != 0; };
      if (!frame.file.empty() && std::ranges::none_of(finding.sites, hasIt))
        return fmt::format("from {} in {}", placeOf(frame), functionOf(frame));
    }
  }
  const bool isElsewhere = !variant.sites.empty() && mainFrame(variant).file.empty() && variant.sites[0].thread &&
                           variant.sites[0].instruction != finding.sites[0].instruction;
  return isElsewhere ? fmt::format("at `{}`", variant.sites[0].instruction) : "with other accesses";
}

std::string describeVariants(const Finding& finding) {
  const size_t named = std::min(finding.variants.size(), kMostNamed);
  std::string text = "It also happens";
  for (size_t n = 0; n < named; ++n) text += (n == 0 ? " " : "; ") + describeRoute(finding, finding.variants[n]);
  const size_t others = finding.variants.size() - named;
  return text + (others == 0 ? "." : fmt::format("; and in {}.", counted(others, "more way")));
}

std::string toText(const Finding& finding, const TextStyle& style) {
  std::vector<std::string> lines;
  for (const std::string& note : finding.notes) lines.push_back(printable(withShortNames(note)));
  if (!finding.variants.empty()) lines.push_back(printable(describeVariants(finding)));
  const size_t sentences = lines.size();
  const FindingSite* leader = leadingLaunch(finding);
  for (const FindingSite& site : finding.sites) {
    // Without checks, host calls keep no stack.
    const bool saysNothing =
        site.role == "kernel" || (site.stack.empty() && site.role != "read" && site.role != "write");
    if (!site.thread && !saysNothing && &site != leader) lines.push_back(hostSite(site, style));
  }
  if (finding.count > 1) {
    const std::string seen = fmt::format("seen {} times", finding.count);
    lines.size() > sentences ? lines.back() += "; " + seen : lines.emplace_back(seen);
  }
  // Ranks share one terminal, so each says which it is.
  if (!finding.seenBy.empty() && (style.report != nullptr || finding.seenBy.begin()->rank))
    lines.push_back(producers(finding));
  if (finding.seed) lines.push_back(fmt::format("repeat it with --seed {} --threads 1", *finding.seed));
  if (finding.isKnown()) lines.push_back(paint(style, kHint, "reason: " + finding.knownReason));
  if (!finding.hint.empty()) lines.push_back(paint(style, kHint, "hint: " + withShortNames(finding.hint)));
  std::string text = fmt::format("cudaemu: {}\n", headline(finding, style));
  if (leader != nullptr)
    text += fmt::format("  {}    {}\n", hostSite(*leader, style),
                        paint(style, kSource, sourceLine(shownFrame(*leader), style.report)));
  text += deviceSites(finding, style);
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
      text += fmt::format("{}{} of {}", named == 1 ? " (left out: " : ", ", count, functionOf(StackFrame{kernel}));
  }
  if (named != 0) text += named > kMostNamed ? ", and others)" : ")";
  if (report.operators != 0) text += fmt::format(", {} run on the CPU", counted(report.operators, "PyTorch operator"));
  text += ", " + (report.findings.empty() ? "no findings" : counted(report.findings.size(), "finding"));
  if (const size_t suppressed = report.suppressedCount()) text += fmt::format(", {} suppressed", suppressed);
  if (!report.known.empty()) text += fmt::format(", {} known in libraries (--show-known)", report.known.size());
  return report.incomplete.empty() ? text : text + "; the run is incomplete";
}

}  // namespace cudaemu::analysis
