#pragma once

#include "analysis/findings/collector.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::model {

/// Tells of this process's findings as they come: on stderr, and in files, so that a crash loses none.
class Reporter {
 public:
  explicit Reporter(const config::Configuration& configuration);

  analysis::Collector& collector() { return collector_; }
  /// Writes the final report, and gives the status that the process should exit with.
  int conclude(int programStatus);

 private:
  void save(const analysis::Report& report) const;

  const config::Configuration& configuration_;
  std::string runFile_;  ///< Empty unless the launcher collects the reports.
  analysis::Collector collector_;
};

}  // namespace cudaemu::model
