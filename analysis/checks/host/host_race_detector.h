#pragma once

#include "analysis/checks/streams/stream_race_detector.h"

namespace cudaemu::analysis {

/// Finds host code that touches memory which unsynchronised device work uses, or which CUDA has freed. A process has at
/// most one, and never destroys it.
class HostRaceDetector : public emulator::Tool, public UseObserver {
 public:
  struct Options {
    bool races = true;
    bool frees = true;
    bool leavesLaunchesOut = false;
    std::function<void(const std::string&)> say{};  ///< Is told once why the host cannot be watched.
  };

  /// Among the tools, it must come after `order`, and after the stream check that tells it of uses.
  HostRaceDetector(Collector& collector, OperationOrder& order, Options options);
  ~HostRaceDetector() override;
  /// Call it before any launch.
  void setSignals(Signals& signals) { signals_ = &signals; }

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;
  void onAllocate(emulator::Allocation& allocation) override;
  void onFree(emulator::Allocation& allocation) override;
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override;
  void onComplete(emulator::Operation& operation) override;
  void onUses(const OrderedOperationPtr& step, std::span<const Use> uses) override;
  void onHostWait(const emulator::Operation& operation) override;
  void onExit() override;

 private:
  class State;

  Signals* signals_ = nullptr;
  std::unique_ptr<State> state_;
};

}  // namespace cudaemu::analysis
