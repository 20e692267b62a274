#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Explains the faults that the engine meets. Those that end a launch are always reported, as a GPU would fail too.
class MemoryChecker : public emulator::Tool {
 public:
  struct Options {
    bool nearMisses = true;  ///< Also overruns, stale pointers and bad frees, which a GPU usually lets pass.
    bool immediate = false;  ///< See LaunchFindings.
  };

  MemoryChecker(Collector& collector, Options options) : collector_(collector), options_(options) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;

 private:
  Collector& collector_;
  Options options_;
};

}  // namespace cudaemu::analysis
