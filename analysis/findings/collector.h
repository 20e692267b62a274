#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "analysis/findings/report.h"

namespace cudaemu::analysis {

/// Where tools put their findings. Thread-safe.
class Collector {
 public:
  /// Hears of each bug and each reason for incompleteness once, with the collector locked.
  struct Listener {
    std::function<void(const Report&, const Finding&)> onFinding{};
    std::function<void(const Report&, const std::string&)> onIncomplete{};
    std::function<void(const Report&)> onMeasured{};
    /// A finding has gained its last variant, or else stronger evidence.
    std::function<void(const Report&, const Finding&, bool isStronger)> onMore{};
  };

  struct Policy {
    Severity leastThatFails = Severity::Error;
    std::vector<Suppression> suppressions{};
    std::function<Producer()> producer{};
  };

  Collector() = default;
  explicit Collector(Listener listener, const Policy& policy);

  /// A known finding is only kept: no listener, watcher or test hears of it, and it explains no other.
  void add(Finding finding);
  /// A launch has met this for the first time, and will add it when it ends. Until then it is provisional. Unless it
  /// is suppressed, `watcher` hears of it at once.
  void sight(Finding finding);
  /// Adds what is still provisional, as its launch will never end.
  void settle();
  void watchSightings(std::function<void(const Finding&)> watcher) { watcher_ = std::move(watcher); }
  void addIncomplete(std::string reason);
  void addMeasurements(const Measurements& measurements);
  void countLaunch(bool checked);
  void countOperator();
  /// One of the launches counted is not checked after all.
  void leaveOut(const std::string& kernel);

  Report report() const;
  /// Shows the report with the collector locked.
  void inspect(const std::function<void(const Report&)>& reader) const;
  /// It rises when the report changes in more than its count of launches.
  uint64_t revision() const { return revision_; }
  /// What has come since the last call that would fail a run, be it new or seen before.
  Report takeRecentFailures();

 private:
  void addTo(Finding& kept, const Finding& same);
  void keepKnown(Finding finding);
  void keepIncomplete(const std::string& reason);
  void noteLimit(std::string_view what);

  Listener listener_;
  std::function<Producer()> producer_;
  std::function<void(const Finding&)> watcher_;
  mutable std::mutex mutex_;
  Report report_;
  std::atomic<uint64_t> revision_ = 0;
  std::map<std::string, size_t> kept_;  ///< By faulty lines. The other keys are identities.
  std::map<std::string, size_t> keptKnown_;
  std::set<std::pair<std::string, Distance>> sighted_;
  std::map<std::string, Finding> hiddenRaces_;
  std::map<std::string, Finding> recentFindings_;
  std::vector<std::string> recentIncomplete_;
};

/// The findings of one launch, held until it ends so that each is told with its count. Thread-safe.
class LaunchFindings {
 public:
  /// Cheap to make, and equal only for sightings of one bug.
  using Key = std::array<uint64_t, 3>;

  /// With `immediate`, a finding is passed on at its first sighting, for those who stop at it.
  LaunchFindings(Collector& collector, bool immediate) : collector_(collector), immediate_(immediate) {}

  /// `describe` is called only for the first sighting.
  void add(const Key& key, uint64_t count, const std::function<Finding()>& describe);
  void flush();
  /// Forgets them, as the launch will run again.
  void clear();

 private:
  Collector& collector_;
  bool immediate_;
  std::mutex mutex_;
  std::map<Key, size_t> byKey_;
  std::map<std::string, size_t> byIdentity_;
  std::vector<Finding> findings_;
};

}  // namespace cudaemu::analysis
