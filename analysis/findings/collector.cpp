#include "analysis/findings/collector.h"

#include <algorithm>
#include <utility>

namespace cudaemu::analysis {
namespace {

/// A read that races with the write which should come first also finds nothing written. That is one bug.
bool isConsequence(const Finding& finding, const Finding& cause) {
  if (finding.kind != "uninitialized-read" || finding.sites.empty() || !cause.kind.ends_with("-race")) return false;
  return std::ranges::count(cause.sites, finding.sites[0].stack, &FindingSite::stack) != 0;
}

}  // namespace

void Collector::add(Finding finding) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(report_.findings, [&](const Finding& cause) { return isConsequence(finding, cause); }))
    return;
  const auto [entry, isNew] = known_.try_emplace(finding.identity(), report_.findings.size());
  if (!isNew) {
    report_.findings[entry->second].count += finding.count;
    return;
  }
  report_.findings.push_back(std::move(finding));
  if (listener_.onFinding) listener_.onFinding(report_, report_.findings.back());
}

void Collector::addIncomplete(std::string reason) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(report_.incomplete, reason) != report_.incomplete.end()) return;
  report_.incomplete.push_back(std::move(reason));
  if (listener_.onIncomplete) listener_.onIncomplete(report_, report_.incomplete.back());
}

void Collector::addMeasurements(const Measurements& measurements) {
  const std::scoped_lock lock(mutex_);
  report_.measurements.merge(measurements);
  if (listener_.onMeasured) listener_.onMeasured(report_);
}

void Collector::countLaunch(bool checked) {
  const std::scoped_lock lock(mutex_);
  ++report_.launches;
  if (checked) ++report_.checkedLaunches;
}

void Collector::leaveOut(const std::string& kernel) {
  const std::scoped_lock lock(mutex_);
  ++report_.leftOut[kernel];
  --report_.checkedLaunches;
}

Report Collector::report() const {
  const std::scoped_lock lock(mutex_);
  return report_;
}

void LaunchFindings::add(const Key& key, uint64_t count, const std::function<Finding()>& describe) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, isNewKey] = byKey_.try_emplace(key);
  if (isNewKey) {
    Finding finding = describe();
    const auto [same, isNew] = byIdentity_.try_emplace(finding.identity(), findings_.size());
    entry->second = same->second;
    if (isNew) {
      finding.count = count;
      collector_.sight(finding);
      if (immediate_) collector_.add(finding);
      finding.count = immediate_ ? 0 : count;
      return findings_.push_back(std::move(finding));
    }
  }
  findings_[entry->second].count += count;
}

void LaunchFindings::flush() {
  const std::scoped_lock lock(mutex_);
  for (Finding& finding : std::exchange(findings_, {})) collector_.add(std::move(finding));
  byKey_.clear();
  byIdentity_.clear();
}

}  // namespace cudaemu::analysis
