#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool.h"

namespace cudaemu::analysis {

/// Finds overlapping shared-memory accesses, one of them a write, that no `__syncthreads` or `__syncwarp` orders.
class SharedRaceDetector : public emulator::Tool {
 public:
  struct Options {
    bool ignoreIrrelevantWrites = true;  ///< A store passes if it equals the value that it replaces.
    bool immediate = false;              ///< See LaunchFindings.
  };

  SharedRaceDetector(Collector& collector, Options options) : collector_(collector), options_(options) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override;

 private:
  Collector& collector_;
  Options options_;
};

}  // namespace cudaemu::analysis
