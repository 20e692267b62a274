#pragma once

#include <atomic>
#include <chrono>

#include "analysis/findings/collector.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::model {

/// Tells of this process's findings as they come: on stderr, and in files, so that a crash loses none.
class Reporter {
 public:
  explicit Reporter(const config::Configuration& configuration);

  analysis::Collector& collector() { return collector_; }
  void countLaunch();
  /// Writes the final report, and gives the status that the process should exit with.
  int conclude(int programStatus);

 private:
  void onFinding(const analysis::Report& report, const analysis::Finding& finding);
  void onMeasured(const analysis::Report& report);
  void save(const analysis::Report& report);

  const config::Configuration& configuration_;
  std::string runFile_;  ///< Empty unless the launcher collects the reports.
  uint64_t launches_ = 0;
  std::atomic<bool> isOver_ = false;
  std::mutex saving_;
  size_t entriesSaved_ = 0;
  std::chrono::steady_clock::time_point nextSave_ = std::chrono::steady_clock::now() - std::chrono::seconds(5);
  analysis::Collector collector_;
};

}  // namespace cudaemu::model
