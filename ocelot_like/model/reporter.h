#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "analysis/findings/collector.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/shared_report.h"

namespace cudaemu::model {

/// Tells of this process's findings as they come: on stderr, and in files, so that a crash loses none.
class Reporter {
 public:
  explicit Reporter(const config::Configuration& configuration);

  /// Whether this process has one, which it does from its first CUDA call.
  static bool exists();

  analysis::Collector& collector() { return collector_; }
  /// The caller holds the model's lock.
  void countLaunch();
  uint64_t launches() const { return launches_; }
  size_t findings() const { return findings_; }
  /// The exit status that the findings so far call for.
  int statusSoFar() const { return statusSoFar_; }
  bool hasLauncher() const { return !runFile_.empty(); }
  bool savesFiles() const { return hasLauncher() || !configuration_.reportFiles.empty(); }
  /// Saves what is not saved as it comes: counts, witnesses and provisional findings.
  void saveChanges();
  /// Writes the final report, and gives the status that the process should exit with.
  int conclude(int programStatus);

 private:
  // The collector is locked in these.
  void onFinding(const analysis::Report& report, const analysis::Finding& finding);
  void onIncomplete(const analysis::Report& report, const std::string& reason);
  bool saveIfAffordable(const analysis::Report& report);
  bool saveAlone(analysis::Finding finding);
  bool save(const analysis::Report& report);

  const config::Configuration& configuration_;
  std::string runFile_;                         ///< Empty unless the launcher collects the reports.
  std::optional<config::SharedReport> shared_;  ///< Otherwise.
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<size_t> findings_ = 0;
  std::atomic<int> statusSoFar_ = 0;
  std::atomic<bool> isOver_ = false;
  std::atomic<uint64_t> revisionSaved_ = 0;
  std::atomic<uint64_t> launchesSaved_ = 0;
  std::vector<std::string> loneFiles_;  ///< Of the findings that the run file lacks.
  std::string lastComplaint_;
  std::chrono::steady_clock::time_point nextSave_ = std::chrono::steady_clock::now() - std::chrono::seconds(5);
  analysis::Collector collector_;
};

}  // namespace cudaemu::model
