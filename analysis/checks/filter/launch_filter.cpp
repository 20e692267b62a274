#include "analysis/checks/filter/launch_filter.h"

#include "analysis/common/names.h"
#include "analysis/common/regex.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

std::unique_ptr<emulator::LaunchObserver> LaunchFilter::observe(const emulator::Launch& launch) {
  const std::string& name = launch.kernel().name();
  std::unique_lock lock(mutex_);
  const auto [entry, isNew] = remaining_.try_emplace(name);
  if (isNew && Regex(choice_.kernels).isIn(demangle(name)))
    entry->second = choice_.firstLaunches == 0 ? UINT64_MAX : choice_.firstLaunches;
  const bool isAdmitted = entry->second != 0;
  if (isAdmitted) --entry->second;
  lock.unlock();
  if (!isAdmitted && choice_.collector != nullptr) choice_.collector->leaveOut(functionName(name));
  return isAdmitted != choice_.isInverted ? tool_->observe(launch) : nullptr;
}

}  // namespace cudaemu::analysis
