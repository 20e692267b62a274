#pragma once

#include "analysis/findings/report.h"

namespace cudaemu::launcher {

/// Where the processes of a run keep their reports. A launcher under another has its folder within the other's.
class RunFolder {
 public:
  /// Throws config::Error.
  RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const std::string& path() const { return path_; }
  /// Only the outermost has one.
  std::string processTablePath() const { return path_ + "/processes"; }
  bool isNested() const { return !outer_.empty(); }
  /// False if the program has removed it, or what it held.
  bool isIntact() const;
  /// Throws std::exception if a file cannot be read.
  analysis::Report merged() const;
  /// Whether all the reports are from that one process.
  bool holdsOnly(pid_t process) const;
  /// Gives the outer launcher, if there is one, this report in place of the processes' own.
  void handOver(const analysis::Report& report) const;

 private:
  std::string outer_;
  std::string path_;
};

}  // namespace cudaemu::launcher
