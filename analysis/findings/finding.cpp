#include "analysis/findings/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace cudaemu::analysis {

std::string Finding::identity() const {
  // A device bug is the same whichever host call launched it, and a race the same whichever side came first.
  const bool onDevice = std::ranges::any_of(sites, [](const FindingSite& site) { return site.thread.has_value(); });
  std::set<std::string> places;
  for (const FindingSite& site : sites) {
    if (onDevice != site.thread.has_value()) continue;
    std::string place = site.stack.empty() || site.stack[0].file.empty() ? site.instruction : "";
    for (const StackFrame& frame : site.stack)
      place += fmt::format("{}:{};", frame.file.empty() ? frame.function : frame.file, frame.line);
    places.insert(std::move(place));
  }
  std::string text = fmt::format("{}\n{}\n{}", kind, static_cast<int>(severity), kernel);
  for (const std::string& place : places) text += '\n' + place;
  return text;
}

void Report::merge(const Report& other) {
  std::map<std::string, size_t> known;
  for (size_t n = 0; n < findings.size(); ++n) known.emplace(findings[n].identity(), n);
  for (const Finding& finding : other.findings) {
    const auto [entry, isNew] = known.try_emplace(finding.identity(), findings.size());
    if (isNew) {
      findings.push_back(finding);
    } else {
      findings[entry->second].count += finding.count;
    }
  }
  for (const std::string& reason : other.incomplete) {
    if (std::ranges::find(incomplete, reason) == incomplete.end()) incomplete.push_back(reason);
  }
  for (const auto& [kernel, count] : other.leftOut) leftOut[kernel] += count;
  measurements.merge(other.measurements);
  launches += other.launches;
  checkedLaunches += other.checkedLaunches;
}

bool Report::fails(Severity least) const {
  return std::ranges::any_of(findings, [&](const Finding& finding) { return finding.severity >= least; });
}

std::string_view Report::verdict(Severity leastThatFails) const {
  if (fails(leastThatFails)) return "findings";
  return incomplete.empty() ? "clean" : "incomplete";
}

}  // namespace cudaemu::analysis
