#include "analysis/findings/report.h"

#include <algorithm>
#include <utility>

namespace cudaemu::analysis {
namespace {

void mergeFindings(std::vector<Finding>& findings, const std::vector<Finding>& added) {
  if (added.empty()) return;
  std::map<std::string, size_t> known;
  for (size_t n = 0; n < findings.size(); ++n) known.emplace(findings[n].faultyLines(), n);
  for (const Finding& finding : added) {
    const auto [entry, isNew] = known.try_emplace(finding.faultyLines(), findings.size());
    if (isNew) {
      findings.push_back(finding);
    } else {
      findings[entry->second].addSightings(finding);
    }
  }
}

void credit(Hidden& hidden, std::string_view identity, uint64_t count) {
  if (hidden.digests.size() < kMostFindings) hidden.digests.insert(digest(identity));
  hidden.count += count;
}

}  // namespace

void Report::merge(const Report& other) {
  mergeFindings(findings, other.findings);
  mergeFindings(known, other.known);
  mergeFindings(provisional, other.provisional);
  for (const std::string& reason : other.incomplete) {
    if (std::ranges::find(incomplete, reason) == incomplete.end()) incomplete.push_back(reason);
  }
  for (const auto& [kernel, count] : other.leftOut) leftOut[kernel] += count;
  for (const auto& [rule, added] : other.suppressions) {
    Hidden& hidden = suppressions[rule];
    hidden.digests.insert(added.digests.begin(), added.digests.end());
    hidden.count += added.count;
  }
  for (const auto& [file, lines] : other.sources) sources[file].insert(lines.begin(), lines.end());
  measurements.merge(other.measurements);
  launches += other.launches;
  checkedLaunches += other.checkedLaunches;
  operators += other.operators;
  leastThatFails = std::min(leastThatFails, other.leastThatFails);
}

std::vector<Finding> Report::shown() const {
  std::vector<Finding> all = findings;
  if (showsKnown) all.insert(all.end(), known.begin(), known.end());
  return all;
}

void Report::settle() {
  for (Finding& finding : provisional)
    finding.notes.emplace_back("Its process was cut short, so the count may be too low.");
  mergeFindings(findings, std::exchange(provisional, {}));
}

bool Report::hides(const Finding& finding) const {
  return std::ranges::any_of(suppressions, [&](const auto& entry) { return entry.first.hides(finding); });
}

bool Report::suppress(const Finding& finding) {
  bool isHidden = false;
  for (auto& [rule, hidden] : suppressions) {
    if (!rule.hides(finding)) continue;
    credit(hidden, finding.identity(), finding.count);
    isHidden = true;
  }
  return isHidden;
}

bool Report::suppress(const std::string& incompleteness, std::string_view test) {
  bool isHidden = false;
  for (auto& [rule, hidden] : suppressions) {
    if (incompleteness.starts_with(kUnfinished) || !rule.accepts(incompleteness, test)) continue;
    credit(hidden, incompleteness, 1);
    isHidden = true;
  }
  return isHidden;
}

void Report::apply(const std::vector<Suppression>& rules) {
  for (const Suppression& rule : rules) suppressions[rule];
  std::vector<Finding> left = separated(std::exchange(findings, {}));
  std::erase_if(left, [&](const Finding& finding) { return suppress(finding); });
  mergeFindings(findings, left);
  std::erase_if(incomplete, [&](const std::string& reason) { return suppress(reason, {}); });
}

size_t Report::suppressedCount() const {
  std::set<std::string> all;
  for (const auto& [rule, hidden] : suppressions) all.insert(hidden.digests.begin(), hidden.digests.end());
  return all.size();
}

bool Report::fails() const {
  return std::ranges::any_of(findings, [&](const Finding& finding) { return fails(finding); });
}

std::string_view Report::verdict() const {
  if (fails()) return "findings";
  return incomplete.empty() ? "clean" : "incomplete";
}

}  // namespace cudaemu::analysis
