#pragma once

#include "ocelot_like/libraries/nccl/rank.h"

namespace cudaemu::nccl {

/// The ranks of all the communicators that this process has joined or is joining, its own among them.
class KnownRanks {
 public:
  static KnownRanks& only();

  void add(const Statuses& statuses);
  Statuses all();
  /// The waiting ranks of a process, of those that they wait for, and so on. Empty if any of these processes has none.
  Statuses waitingBehind(pid_t first);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Status>> all_;
};

}  // namespace cudaemu::nccl
