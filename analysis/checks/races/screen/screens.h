#pragma once

#include <thread>

#include "analysis/checks/races/race_detector.h"
#include "analysis/checks/races/screen/ledger.h"
#include "analysis/checks/races/screen/marker.h"
#include "analysis/checks/races/screen/method.h"
#include "analysis/checks/races/screen/undo_log.h"

// The screen says of a launch only "certainly clean" or "perhaps not". It keeps no times and takes no locks, and only
// the exact check ever reports. docs/architecture.md has the design.

namespace cudaemu::analysis {

/// Where one worker at a time marks and saves.
struct Desk {
  explicit Desk(PagePool& pool) : marker(pool) {}

  Marker marker;
  UndoLog undoLog;
  std::thread::id latestWorker;
};

/// What trials use. They run alone, so each in turn has all of it.
struct Office {
  uint64_t trials = 0;
  PagePool pool;
  Ledger ledger{pool};
  std::vector<std::unique_ptr<Desk>> desks;
  std::mutex mutex;         ///< Guards `desks` and `free`.
  std::vector<Desk*> free;  ///< Of those that the trial has used.
  size_t desksUsed = 0;
};

/// Makes a race detector's screens.
class Screens {
 public:
  Screens(Collector& collector, const RaceDetector::Options& chosen, RaceDetector& detector);
  ~Screens();

  /// Adds the stand-ins for the exact check of a launch. False if the launch should not be tried.
  bool propose(const emulator::Launch& launch, emulator::Trial& trial);
  /// Likewise for the watcher of its inputs.
  void proposeInputs(emulator::Trial& trial);
  void onAllocate(emulator::Allocation& allocation) { savedUnits_.add(allocation); }

  // For a launch's screen. These are thread-safe.

  bool isCurrent(const ScreenedKernel& kernel, Method method);
  bool meetsOtherWork(const emulator::Launch& launch, const ScreenedKernel& kernel) const {
    return detector_.meetsOtherWork(launch, kernel.notes->facts);
  }
  Transcripts* transcriptsFor(ScreenedKernel& kernel, const emulator::Launch& launch, bool showsUnwritten);
  /// The `lesson` is the doubt, or else a reason to change the method though the launch has passed.
  void conclude(const emulator::Launch& launch, ScreenedKernel& kernel, Doubt doubt, Doubt lesson);

  const RaceDetector::Options& options;
  Office office;

 private:
  class Subscriber;

  std::shared_ptr<ScreenedKernel> find(const emulator::Kernel& kernel);
  emulator::Tool& subscriberFor(std::optional<Method> method);

  RaceDetector& detector_;
  RaceDetector sharedDetector_;
  SavedUnits savedUnits_;
  std::mutex mutex_;
  std::map<const emulator::Kernel*, std::shared_ptr<ScreenedKernel>> kernels_;
  std::vector<std::unique_ptr<Subscriber>> subscribers_;
  size_t transcriptBytes_ = 0;
};

}  // namespace cudaemu::analysis
