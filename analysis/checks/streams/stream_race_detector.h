#pragma once

#include "analysis/findings/collector.h"
#include "analysis/ordering/launch_causality.h"
#include "emulator/tool/operations.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

class Journal;
struct Touched;
struct Use;

/// Another check that needs to know what operations touch.
class UseObserver {
 public:
  virtual ~UseObserver() = default;
  /// An operation has ended, and these are all its bytes, by allocation and page. The order's lock is held. For a
  /// launch that is watched it is called again, with none, as the launch completes.
  virtual void onUses(const OrderedOperationPtr& step, std::span<const Use> uses) = 0;
};

/// Finds launches, copies, fills and frees that touch the same bytes with no stream, event, graph edge or host wait to
/// order them. It compares footprints when operations end, so it does not matter whether they really overlapped.
class StreamRaceDetector : public emulator::Tool {
 public:
  struct Options {
    bool races = true;
    bool frees = true;  ///< Uses that are not ordered before a `cudaFreeAsync` or a free node.
    bool leavesLaunchesOut = false;
    UseObserver* observer = nullptr;
  };

  /// `order` must come before it among the tools.
  StreamRaceDetector(Collector& collector, OperationOrder& order, Options options);
  ~StreamRaceDetector() override;

  /// Whether an operation that has not ended has written the awaited word.
  using WriteProbe = std::function<bool(const emulator::ValueWait&)>;

  /// The launch that is submitted next is open. See `LaunchCausality`.
  void expectOpenLaunch();
  /// The launch that is submitted next may read any of `inputs`, and will not say which bytes.
  void expectUnwatchedReads(std::vector<const emulator::Allocation*> inputs);
  /// Any thread may call `hasWritten`, until the launch's footprints are taken. For an open launch, it readies
  /// `causality` and gives a journal.
  std::shared_ptr<Journal> startLaunch(const emulator::Launch& launch, LaunchCausality* causality,
                                       WriteProbe hasWritten);
  /// Call it before the launch completes.
  void addLaunch(const emulator::Launch& launch, const LaunchCausality& causality,
                 const std::shared_ptr<Journal>& journal, const std::function<std::vector<Touched>()>& takeFootprints);
  /// Likewise for a launch that ran alone, and so needed no `startLaunch`.
  void addLaunch(const emulator::Launch& launch, std::vector<Touched> footprints);
  /// Whether a running launch is ordered with all other work, past and future.
  bool isSolitary(const emulator::Launch& launch) const;
  /// The launch has touched these allocations too, and does not say where.
  void addUnrecorded(const emulator::Launch& launch, std::span<const emulator::Allocation* const> allocations);
  Signals& signals();

  void onSubmit(emulator::Operation& operation,
                std::span<const std::shared_ptr<emulator::Operation>> predecessors) override;
  void onComplete(emulator::Operation& operation) override;
  void onHostWait(const emulator::Operation& operation) override;
  void onExit() override;

 private:
  class History;

  std::mutex& mutex_;  ///< The order's.
  std::unique_ptr<History> history_;
};

}  // namespace cudaemu::analysis
