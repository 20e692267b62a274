#pragma once

#include <set>

#include "ocelot_like/libraries/nccl/rank.h"

// Whether a rank that is outside NCCL will ever come. Only its own process can see what its threads do, so each has a
// lookout, which says so in its ranks' statuses while any rank asks.

namespace cudaemu::nccl {

/// For how long a process must have stood still before it is taken to, in nanoseconds.
int64_t patience();
/// The first call starts this process's lookout. The API's lock must be held.
void startLookout();

/// What a rank that waits learns of the others.
class Inquiry {
 public:
  /// The liveliest state of those ranks' processes, and of their relatives. It must be asked again and again.
  Pace paceOf(const Statuses& ranks);

 private:
  /// Processes that are none of the ranks, such as a compiler that one has started, or an MPI process that makes no
  /// call of NCCL, may yet release a rank.
  bool areRelativesIdle(const std::set<pid_t>& ranks, const std::set<pid_t>& watched);

  int64_t quietSince_ = 0;
  std::set<pid_t> relatives_;
  uint64_t ticks_ = 0;  ///< Of CPU time, that they had used by then.
};

}  // namespace cudaemu::nccl
