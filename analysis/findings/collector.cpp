#include "analysis/findings/collector.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/findings/dialects.h"
#include "analysis/findings/text.h"

namespace cudaemu::analysis {
namespace {

/// One line of Python may hand a tensor to several operators, as `print` does. Each test answers for its own.
bool isLaterCallOfLine(const Finding& finding, const Finding& cause) {
  const FindingSite& site = finding.sites[0];
  const StackFrame line = shownFrame(site);
  return !site.thread && !cause.sites[0].thread && site.instruction != cause.sites[0].instruction &&
         line.file.ends_with(".py") && line == shownFrame(cause.sites[0]) &&
         finding.sites.back() == cause.sites.back() && finding.severity <= cause.severity &&
         std::ranges::includes(cause.seenBy, finding.seenBy);
}

bool isConsequence(const Finding& finding, const Finding& cause) {
  if (finding.sites.empty() || cause.sites.empty()) return false;
  // A free in the middle of a launch is unordered with its earlier accesses, and makes its later ones fault.
  if (finding.kind == "use-after-free" && cause.kind == finding.kind && finding.kernel == cause.kernel) {
    return !finding.sites[0].thread && cause.sites[0].thread &&
           std::ranges::count(cause.sites, finding.sites.back().stack, &FindingSite::stack) != 0;
  }
  if (finding.kind != "uninitialized-read") return false;
  if (cause.kind == finding.kind) return isLaterCallOfLine(finding, cause);
  // A read that strays from its piece of a pool is made all the same.
  if (cause.kind == "out-of-bounds" || cause.kind == "use-after-free" || cause.kind == "api-misuse")
    return cause.memory && cause.memory != finding.memory && cause.sites[0].stack == finding.sites[0].stack;
  // A read that races with the write which should come first also finds nothing written.
  if (!cause.isRace()) return false;
  return std::ranges::count(cause.sites, finding.sites[0].stack, &FindingSite::stack) != 0;
}

bool hasCause(const Finding& finding, const auto& causes) {
  return std::ranges::any_of(causes, [&](const Finding& cause) {
    return isConsequence(finding, cause) ||
           std::ranges::any_of(cause.variants, std::bind_front(isConsequence, std::cref(finding)));
  });
}

/// Whether it was new to the list.
bool addOnce(std::vector<std::string>& list, const std::string& entry) {
  if (std::ranges::find(list, entry) != list.end()) return false;
  list.push_back(entry);
  return true;
}

}  // namespace

Collector::Collector(Listener listener, const Policy& policy)
    : listener_(std::move(listener)), producer_(policy.producer) {
  report_.leastThatFails = policy.leastThatFails;
  for (const Suppression& rule : policy.suppressions) report_.suppressions[rule];
}

void Collector::add(Finding finding) {
  translate(finding);
  std::unique_lock lock(mutex_);
  ++revision_;
  if (producer_) finding.seenBy = {producer_()};
  if (finding.isKnown()) return keepKnown(std::move(finding));
  // A launch may join what it sighted into fewer findings, so they are not matched by identity.
  std::erase_if(report_.provisional, [&](const Finding& sighted) {
    return sighted.kind == finding.kind && sighted.kernel == finding.kernel;
  });
  if (hasCause(finding, report_.findings)) return;
  if (report_.suppress(finding)) {
    if (finding.isRace()) hiddenRaces_.try_emplace(finding.identity(), finding);
    return;
  }
  if (hasCause(finding, std::views::values(hiddenRaces_))) return;
  std::string lines = finding.faultyLines();
  if (finding.severity >= report_.leastThatFails && recentFindings_.size() < kMostFindings) {
    if (const auto [entry, isNew] = recentFindings_.try_emplace(lines, finding); !isNew)
      entry->second.addSightings(finding);
  }
  if (const auto entry = kept_.find(lines); entry != kept_.end())
    return addTo(report_.findings[entry->second], finding);
  if (report_.findings.size() == kMostFindings) return noteLimit("findings");
  kept_.emplace(std::move(lines), report_.findings.size());
  report_.findings.push_back(std::move(finding));
  if (listener_.onFinding) listener_.onFinding(report_, report_.findings.back());
  // No launch sights a bug of the host or between streams, so the watcher hears of it here.
  const auto hasThread = [](const FindingSite& site) { return site.thread.has_value(); };
  if (!watcher_ || std::ranges::any_of(report_.findings.back().sites, hasThread)) return;
  finding = report_.findings.back();
  lock.unlock();
  watcher_(finding);
}

void Collector::addTo(Finding& kept, const Finding& same) {
  const bool isStronger = same.distance > kept.distance;
  const size_t variants = kept.variants.size();
  kept.addSightings(same);
  if (listener_.onMore && (isStronger || kept.variants.size() != variants)) listener_.onMore(report_, kept, isStronger);
}

void Collector::keepKnown(Finding finding) {
  const std::string identity = finding.identity();
  if (const auto entry = keptKnown_.find(identity); entry != keptKnown_.end())
    return report_.known[entry->second].addSightings(finding);
  if (report_.known.size() == kMostFindings) return;
  keptKnown_.emplace(identity, report_.known.size());
  report_.known.push_back(std::move(finding));
}

void Collector::sight(Finding finding) {
  if (finding.isKnown()) return;
  translate(finding);
  {
    const std::scoped_lock lock(mutex_);
    if (producer_) finding.seenBy = {producer_()};
    if (report_.hides(finding) || hasCause(finding, std::views::values(hiddenRaces_))) return;
    const auto kept = kept_.find(finding.faultyLines());
    const bool isNews = kept == kept_.end() || finding.distance > report_.findings[kept->second].distance;
    if (report_.findings.size() + report_.provisional.size() < kMostFindings && isNews &&
        !hasCause(finding, report_.findings) && !hasCause(finding, report_.provisional) &&
        sighted_.emplace(finding.identity(), finding.distance).second) {
      std::erase_if(report_.provisional, [&](const Finding& other) { return isConsequence(other, finding); });
      report_.provisional.push_back(finding);
      ++revision_;
    }
  }
  if (watcher_) watcher_(finding);
}

void Collector::settle() {
  std::vector<Finding> sighted;
  inspect([&](const Report& report) { sighted = report.provisional; });
  for (Finding& finding : sighted) add(std::move(finding));
}

void Collector::addIncomplete(std::string reason) {
  const std::scoped_lock lock(mutex_);
  ++revision_;
  if (report_.suppress(reason, producer_ ? producer_().test : "")) return;
  if (recentIncomplete_.size() < kMostFindings) addOnce(recentIncomplete_, reason);
  if (report_.incomplete.size() >= kMostFindings) return noteLimit("reasons to be incomplete");
  keepIncomplete(reason);
}

void Collector::keepIncomplete(const std::string& reason) {
  if (addOnce(report_.incomplete, reason) && listener_.onIncomplete) listener_.onIncomplete(report_, reason);
}

void Collector::noteLimit(std::string_view what) {
  keepIncomplete(fmt::format(
      "{} reporting: a process has more than {} different {}, and the rest are left out; mend or suppress some",
      kUnfinished, kMostFindings, what));
}

Report Collector::takeRecentFailures() {
  const std::scoped_lock lock(mutex_);
  Report recent{.incomplete = std::exchange(recentIncomplete_, {})};
  for (auto& [lines, finding] : std::exchange(recentFindings_, {})) recent.findings.push_back(std::move(finding));
  return recent;
}

void Collector::addMeasurements(const Measurements& measurements) {
  const std::scoped_lock lock(mutex_);
  ++revision_;
  report_.measurements.merge(measurements);
  if (listener_.onMeasured) listener_.onMeasured(report_);
}

void Collector::countLaunch(bool checked) {
  const std::scoped_lock lock(mutex_);
  ++report_.launches;
  if (checked) ++report_.checkedLaunches;
}

void Collector::countOperator() {
  const std::scoped_lock lock(mutex_);
  ++revision_;
  ++report_.operators;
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

void Collector::inspect(const std::function<void(const Report&)>& reader) const {
  const std::scoped_lock lock(mutex_);
  reader(report_);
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
  std::unique_lock lock(mutex_);
  for (Finding& finding : findings_) collector_.add(std::move(finding));
  lock.unlock();
  clear();
}

void LaunchFindings::clear() {
  const std::scoped_lock lock(mutex_);
  findings_.clear();
  byKey_.clear();
  byIdentity_.clear();
}

}  // namespace cudaemu::analysis
