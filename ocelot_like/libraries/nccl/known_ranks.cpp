#include "ocelot_like/libraries/nccl/known_ranks.h"

#include <algorithm>

namespace cudaemu::nccl {

KnownRanks& KnownRanks::only() {
  static KnownRanks& all = *new KnownRanks;
  return all;
}

void KnownRanks::add(const Statuses& statuses) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(all_, [](const auto& each) { return each.expired(); });
  all_.insert(all_.end(), statuses.begin(), statuses.end());
}

Statuses KnownRanks::all() {
  const std::scoped_lock lock(mutex_);
  Statuses live;
  for (const auto& each : all_) {
    if (std::shared_ptr<Status> status = each.lock()) live.push_back(std::move(status));
  }
  return live;
}

Statuses KnownRanks::waitingBehind(pid_t first) {
  const Statuses ranks = all();
  Statuses found;
  std::vector<pid_t> processes{first};
  for (size_t n = 0; n < processes.size(); ++n) {
    const size_t before = found.size();
    for (const auto& status : ranks) {
      const pid_t culprit = status->process == processes[n] ? status->culprit.load() : 0;
      if (culprit == 0) continue;
      found.push_back(status);
      if (std::ranges::count(processes, culprit) == 0) processes.push_back(culprit);
    }
    if (found.size() == before) return {};
  }
  return found;
}

}  // namespace cudaemu::nccl
