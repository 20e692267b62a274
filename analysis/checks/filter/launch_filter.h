#pragma once

#include "analysis/findings/collector.h"
#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Lets a tool watch only some launches.
class LaunchFilter : public emulator::Tool {
 public:
  struct Choice {
    std::string kernels;             ///< A valid `Regex`, sought in the demangled signature.
    uint64_t firstLaunches = 0;      ///< Of each kernel; 0 for all.
    bool isInverted = false;         ///< The tool watches the others instead.
    Collector* collector = nullptr;  ///< Is told of those that the choice leaves out.
  };

  LaunchFilter(std::unique_ptr<emulator::Tool> tool, Choice choice)
      : tool_(std::move(tool)), choice_(std::move(choice)) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override;
  emulator::Subscription subscribe(const emulator::Kernel& kernel, const emulator::Site& site) override {
    return tool_->subscribe(kernel, site);
  }
  void onAllocate(emulator::Allocation& allocation) override { tool_->onAllocate(allocation); }
  void onFree(emulator::Allocation& allocation) override { tool_->onFree(allocation); }
  void onComplete(emulator::Operation& operation) override;

 private:
  std::unique_ptr<emulator::Tool> tool_;
  Choice choice_;
  std::mutex mutex_;
  std::map<std::string, uint64_t> remaining_;     ///< By kernel: the launches still to be admitted.
  std::set<const emulator::Operation*> leftOut_;  ///< They count once they have run.
};

}  // namespace cudaemu::analysis
