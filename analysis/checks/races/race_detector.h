#pragma once

#include <atomic>

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

class CellPool;
class Screens;
class StreamRaceDetector;
struct KernelFacts;
struct KernelNotes;
struct Touched;

/// Finds data races within a launch, as chapter 8 of the PTX manual defines them: overlapping accesses, one of them a
/// write, that are neither ordered by causality nor morally strong.
class RaceDetector : public emulator::Tool {
 public:
  struct Options {
    bool shared = true;
    bool global = true;
    bool ignoreIrrelevantWrites = true;     ///< A store passes if it equals the value that it replaces.
    bool immediate = false;                 ///< See LaunchFindings.
    StreamRaceDetector* streams = nullptr;  ///< Is told what each launch touched.
    bool screens = true;  ///< Launches first run on trial, and are checked exactly only if that fails.
    std::function<void(const std::string& kernel, const char* verdict)> onTrial{};
    /// Another check's look at what a trial has touched. True if it has failed the trial, and wants another.
    std::function<bool(const emulator::Launch&, std::span<const Touched>)> asksForRetrial{};
  };

  RaceDetector(Collector& collector, Options options);
  ~RaceDetector() override;

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;
  void onAllocate(emulator::Allocation& allocation) override;

  /// Moves the cost of watching a kernel's inputs to a second tool, which must then be given the same launches. That
  /// one stays out of a large launch that does not write its inputs, until `hasConcurrency` says that other work could.
  std::unique_ptr<emulator::Tool> splitOffInputs(const std::atomic<bool>& hasConcurrency);

  std::shared_ptr<const KernelNotes> notesOn(const emulator::Kernel& kernel);
  bool leavesToInputWatcher(const KernelNotes& notes, const emulator::Site& site) const;
  /// Whether any other operation could run beside the launch.
  bool meetsOtherWork(const emulator::Launch& launch, const KernelFacts& facts) const;

 private:
  class InputWatcher;

  Collector& collector_;
  Options options_;
  bool leavesInputs_ = false;
  const std::atomic<bool>* hasConcurrency_ = nullptr;  ///< Null if it always may.
  std::unique_ptr<CellPool> pool_;
  std::unique_ptr<Screens> screens_;  ///< Null if it does not screen.
  std::mutex mutex_;
  std::map<const emulator::Kernel*, std::shared_ptr<const KernelNotes>> notes_;
};

}  // namespace cudaemu::analysis
