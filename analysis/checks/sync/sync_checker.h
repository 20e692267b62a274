#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Finds threads that meet at different `__syncthreads`, lanes missing from their own warp masks, and misused
/// mbarriers.
class SyncChecker : public emulator::Tool {
 public:
  /// For `immediate`, see LaunchFindings.
  SyncChecker(Collector& collector, bool immediate) : collector_(collector), immediate_(immediate) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

 private:
  Collector& collector_;
  bool immediate_;
};

}  // namespace cudaemu::analysis
