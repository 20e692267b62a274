#include "ocelot_like/run/cores.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>

namespace cudaemu::run {
namespace {

/// No limit is "max" in version 2, and -1 in version 1.
unsigned limitIn(const std::string& folder, bool isVersion2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (isVersion2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else if (std::ifstream(folder + "/cpu.cfs_quota_us") >> quota; quota > 0) {
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<unsigned>(std::min<int64_t>((quota - 1) / period + 1, UINT_MAX))
                                 : UINT_MAX;
}

}  // namespace

std::optional<unsigned> cgroupCores(const std::string& root) {
  unsigned least = UINT_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool isVersion2 = controllers.empty();
    if (!isVersion2 && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (isVersion2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Each ancestor's limit binds too. A container may see its own group as the top, under the host's name for it.
    for (size_t end = path == "/" ? 0 : path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      least = std::min(least, limitIn(mount + path, isVersion2));
    }
  }
  return least == UINT_MAX ? std::nullopt : std::optional(least);
}

unsigned usableCores() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return std::min(static_cast<unsigned>(count), cgroupCores().value_or(UINT_MAX));
}

}  // namespace cudaemu::run
