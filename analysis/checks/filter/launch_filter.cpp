#include "analysis/checks/filter/launch_filter.h"

#include "analysis/common/long_symbols.h"
#include "analysis/common/names.h"
#include "analysis/common/regex.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

std::unique_ptr<emulator::LaunchObserver> LaunchFilter::observe(const emulator::Launch& launch) {
  const std::string& name = launch.kernel().name();
  std::unique_lock lock(mutex_);
  const auto [entry, isNew] = remaining_.try_emplace(name);
  if (isNew && namesKernel(Regex(choice_.kernels), name))
    entry->second = choice_.firstLaunches == 0 ? UINT64_MAX : choice_.firstLaunches;
  const bool isAdmitted = entry->second != 0;
  if (isAdmitted) --entry->second;
  if (!isAdmitted && choice_.collector != nullptr) leftOut_.insert(&launch);
  lock.unlock();
  return isAdmitted != choice_.isInverted ? tool_->observe(launch) : nullptr;
}

void LaunchFilter::onComplete(emulator::Operation& operation) {
  tool_->onComplete(operation);
  if (const std::scoped_lock lock(mutex_); leftOut_.erase(&operation) == 0) return;
  const auto& launch = static_cast<const emulator::Launch&>(operation);
  if (launch.runs() != 0) choice_.collector->leaveOut(functionName(launch.kernel().name()));
}

}  // namespace cudaemu::analysis
