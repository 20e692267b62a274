#pragma once

#include <atomic>

#include "analysis/checks/init/host_touches.h"
#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

class FreshPieces;

/// Finds uses of values that were never written, or that were shuffled from a lane that took no part.
class InitChecker : public emulator::Tool {
 public:
  struct Options {
    bool memory = true;
    bool shuffles = true;
    bool immediate = false;  ///< See LaunchFindings.
    FreshPieces* pieces = nullptr;
  };

  InitChecker(Collector& collector, Options options) : collector_(collector), options_(options) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;
  void onAllocate(emulator::Allocation& allocation) override;
  void onFree(emulator::Allocation& allocation) override;
  void onComplete(emulator::Operation& operation) override;

 private:
  Collector& collector_;
  Options options_;
  HostTouches hostTouches_;
  std::atomic<bool> wasCutShort_ = false;  ///< The latest launch failed, so of course its results have holes.
};

/// Marks what an unchecked launch writes to global memory, for the sake of the checked ones.
class WriteMarker : public emulator::Tool {
 public:
  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;
};

}  // namespace cudaemu::analysis
