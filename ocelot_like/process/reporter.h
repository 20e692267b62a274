#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "analysis/findings/collector.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/process/current_test.h"
#include "ocelot_like/run/shared_report.h"

namespace cudaemu::process {

/// Tells of this process's findings as they come: on stderr, and in files, so that a crash loses none.
class Reporter {
 public:
  Reporter(const config::Configuration& configuration, CurrentTest& test);

  analysis::Collector& collector() { return collector_; }
  /// One has run.
  void countLaunch();
  uint64_t launches() const { return launches_; }
  size_t findings() const { return findings_; }
  /// The exit status that the findings so far call for.
  int statusSoFar() const { return statusSoFar_; }
  bool hasLauncher() const { return !runFile_.empty(); }
  bool savesFiles() const { return hasLauncher() || !configuration_.reportFiles.empty(); }
  /// Saves what is not saved as it comes: counts, producers and provisional findings.
  void saveChanges();
  /// The process is about to be cut short. Tells and saves all that has been sighted.
  void tellAll();
  /// Writes the final report, and gives the status that the process should exit with.
  int conclude(int programStatus);

  /// Sets aside what it takes to write the reports when there is no other memory left.
  void keepMemoryInReserve();
  /// After an API call has thrown. The run is incomplete, and the program goes on.
  void noteFailure(const char* call, const std::exception& error);
  /// After work on the device has thrown, which leaves it in no state to go on. Concludes the run and ends the process.
  [[noreturn]] void abandonDeviceWork(const std::exception& error);
  /// Likewise for a program that would never end. Unless the run fails already, it is incomplete for that reason.
  [[noreturn]] void abandonProgram(const std::string& reason);
  [[noreturn]] void endOutOfTime();

 private:
  [[noreturn]] void concludeEarly();
  // The collector is locked in these.
  void onFinding(const analysis::Report& report, const analysis::Finding& finding);
  void onMore(const analysis::Report& report, const analysis::Finding& finding, bool isStronger);
  void tell(const analysis::Finding& finding);
  void tellHeld(const analysis::Report& report, std::chrono::seconds leastAge);
  void onIncomplete(const analysis::Report& report, const std::string& reason);
  bool saveIfAffordable(const analysis::Report& report);
  bool saveAlone(analysis::Finding finding);
  analysis::Report withHeldApart(analysis::Report report) const;
  bool save(const analysis::Report& report);

  const config::Configuration& configuration_;
  CurrentTest& test_;
  std::atomic<void*> reserve_ = nullptr;
  std::mutex abandoning_;
  std::string runFile_;                      ///< Empty unless the launcher collects the reports.
  std::optional<run::SharedReport> shared_;  ///< Otherwise.
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<size_t> findings_ = 0;
  std::atomic<int> statusSoFar_ = 0;
  std::atomic<bool> isOver_ = false;
  std::atomic<uint64_t> revisionSaved_ = 0;
  std::atomic<uint64_t> launchesSaved_ = 0;
  std::vector<std::string> loneFiles_;  ///< Of the findings that the run file lacks.
  /// By their faulty lines: the races that wait for stronger evidence before they are told, and since when. If the
  /// process dies, the launcher tells them.
  std::map<std::string, std::chrono::steady_clock::time_point> held_;
  std::string lastComplaint_;
  std::chrono::steady_clock::time_point nextSave_ = std::chrono::steady_clock::now() - std::chrono::seconds(5);
  analysis::Collector collector_;
};

}  // namespace cudaemu::process
