#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <vector>

// What Linux shows of other processes.

namespace cudaemu::nccl {

struct Relative {
  pid_t process;
  uint64_t ticks;  ///< Of CPU time.
};

/// The parents of those processes, and all that descend from the parents.
std::vector<Relative> relativesOf(const std::set<pid_t>& processes);
/// Whether a thread of it sleeps for a time, waits for a disk, or is stopped.
bool willGoOn(pid_t process);

}  // namespace cudaemu::nccl
