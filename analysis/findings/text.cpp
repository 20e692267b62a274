#include "analysis/findings/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "analysis/source/names.h"

namespace cudaemu::analysis {
namespace {

constexpr size_t kLongestQuote = 120;

/// The frames from the first that is the user's own, rather than a toolkit header's.
std::vector<StackFrame> shownFrames(const Stack& stack) {
  const auto own = std::ranges::find_if(
      stack, [](const StackFrame& frame) { return !frame.file.empty() && !isSystemFile(frame.file); });
  return {own == stack.end() ? stack.begin() : own, stack.end()};
}

std::string deviceSites(const Finding& finding) {
  struct Row {
    std::string who, where, what;
    Stack callers;
  };
  const bool oneBlock = std::ranges::all_of(
      finding.sites, [&](const FindingSite& site) { return !site.block || site.block == finding.sites[0].block; });
  std::vector<Row> rows;
  size_t whoWidth = 0;
  size_t whereWidth = 0;
  for (const FindingSite& site : finding.sites) {
    if (!site.thread) continue;
    const std::string block = oneBlock || !site.block ? "" : fmt::format("block {} ", toText(*site.block));
    Row row{fmt::format("{}thread {} {}", block, toText(*site.thread), site.action), "PTX", site.instruction,
            shownFrames(site.stack)};
    if (!row.callers.empty()) {
      if (const StackFrame& frame = row.callers[0]; !frame.file.empty())
        std::tie(row.where, row.what) = std::pair(placeOf(frame), sourceLine(frame));
      row.callers.erase(row.callers.begin());
    }
    whoWidth = std::max(whoWidth, row.who.size());
    whereWidth = std::max(whereWidth, row.where.size());
    rows.push_back(std::move(row));
  }
  std::string text;
  for (const Row& row : rows) {
    text += printable(fmt::format("  {:{}}  {:{}}    {}", row.who, whoWidth, row.where, whereWidth, row.what)) + '\n';
    for (const StackFrame& frame : row.callers) {
      text += printable(fmt::format("      called from {}(){}", frame.function,
                                    frame.file.empty() ? "" : " at " + placeOf(frame))) +
              '\n';
    }
  }
  if (std::ranges::count(rows, "PTX", &Row::where) != 0) text += "  Build with -lineinfo to see source lines here.\n";
  return text;
}

std::string hostSite(const FindingSite& site) {
  const Stack frames = shownFrames(site.stack);
  if (frames.empty()) return site.action;
  if (frames[0].file.empty())
    return fmt::format("{} in {}() (build with -g for the line)", site.action, frames[0].function);
  return fmt::format("{} at {} in {}()", site.action, placeOf(frames[0]), frames[0].function);
}

}  // namespace

std::string sourceLine(const StackFrame& frame) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(frame.file.c_str(), "re"), std::fclose);
  std::string text;
  uint32_t line = 1;
  for (int c = 0; file && line <= frame.line && (c = getc_unlocked(file.get())) != EOF;) {
    if (c == '\n') ++line;
    if (line == frame.line && text.size() < 4 * kLongestQuote)
      text += c == '\t' || c == '\r' || c == '\n' ? ' ' : static_cast<char>(c);
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' ')).substr(0, kLongestQuote);
}

std::string placeOf(const StackFrame& frame) {
  return fmt::format("{}:{}", frame.file.substr(frame.file.rfind('/') + 1), frame.line);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    result += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return result;
}

std::string counted(uint64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

std::string toText(const Coordinates& coordinates) {
  return fmt::format("({},{},{})", coordinates[0], coordinates[1], coordinates[2]);
}

std::string toText(const Finding& finding) {
  std::string text = fmt::format("cudaemu: {}{}\n", finding.severity == Severity::Warning ? "warning: " : "",
                                 printable(finding.message));
  text += deviceSites(finding);
  std::vector<std::string> lines = finding.notes;
  for (const FindingSite& site : finding.sites) {
    if (!site.thread) lines.push_back(hostSite(site));
  }
  if (finding.count > 1) {
    const std::string seen = fmt::format("seen {} times", finding.count);
    lines.size() > finding.notes.size() ? lines.back() += "; " + seen : lines.emplace_back(seen);
  }
  if (!finding.hint.empty()) lines.push_back("hint: " + finding.hint);
  for (const std::string& line : lines) text += fmt::format("  {}\n", printable(line));
  return text;
}

std::string summarise(const Report& report) {
  std::string text = counted(report.launches, "launch", "launches");
  if (report.checkedLaunches == report.launches) {
    text += " checked";
  } else {
    text += report.checkedLaunches == 0 ? " run unchecked" : fmt::format(" run, {} checked", report.checkedLaunches);
  }
  constexpr size_t kMostNamed = 3;
  size_t named = 0;
  for (const auto& [kernel, count] : report.leftOut) {
    if (named++ < kMostNamed)
      text += fmt::format("{}{} of {}()", named == 1 ? " (left out: " : ", ", count, printable(kernel));
  }
  if (named != 0) text += named > kMostNamed ? ", and others)" : ")";
  text += ", " + (report.findings.empty() ? "no findings" : counted(report.findings.size(), "finding"));
  return report.incomplete.empty() ? text : text + "; the run is incomplete";
}

}  // namespace cudaemu::analysis
