#pragma once

#include <filesystem>

#include "analysis/findings/report.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::run {

/// The report files of a process that has no launcher, which other processes of its run may name too. Each keeps its
/// own part in a hidden folder beside the first file, and whichever saves writes the files from all the parts.
class SharedReport {
 public:
  /// Joins the run that has the files now, or starts a new one. Throws Error.
  explicit SharedReport(const config::Configuration& configuration);

  /// Throws std::exception.
  void write(const analysis::Report& own) const;

  /// A launcher takes the files over.
  static void reset(const config::Configuration& configuration);
  /// Lets the processes that outlive the launcher with that folder add to its report.
  static void leaveOpen(const config::Configuration& configuration, const std::string& runFolder,
                        const analysis::Report& report);

 private:
  const config::Configuration& configuration_;
  std::filesystem::path folder_;
  std::filesystem::path part_;
  bool isOutdated_ = false;  ///< Its launcher has ended, and the files are a later run's.
};

}  // namespace cudaemu::run
