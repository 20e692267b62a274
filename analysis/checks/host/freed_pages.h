#pragma once

#include <deque>

#include "analysis/checks/host/flags.h"

namespace cudaemu::analysis {

/// Keeps the latest pinned and managed allocations that were freed closed to the host.
class FreedPages {
 public:
  void add(const emulator::Allocation& allocation) {
    if (order_.size() == kMostKept) remove(order_.front());
    const HostRange pages = wholeOf(allocation).pagesAround();
    byPages_[pages] = {&allocation, allocation.serial};
    order_.push_back(pages);
    tightenGuard(pages, emulator::Guard::Everything);
  }

  /// Opens the one that has some of the range, and gives it if its record is still its own.
  const emulator::Allocation* take(HostRange range) {
    auto entry = byPages_.lower_bound({std::max(range.end, range.begin + 1), 0});
    if (entry == byPages_.begin() || (--entry)->first.end <= range.begin) return nullptr;
    const auto [allocation, serial] = entry->second;
    remove(entry->first);
    return allocation->serial == serial ? allocation : nullptr;
  }

 private:
  /// Each takes two of the process's mappings.
  static constexpr size_t kMostKept = 2048;

  void remove(HostRange pages) {
    forgetGuard(pages);
    byPages_.erase(pages);
    order_.erase(std::ranges::find(order_, pages));
  }

  std::map<HostRange, std::pair<const emulator::Allocation*, uint64_t>> byPages_;
  std::deque<HostRange> order_;
};

}  // namespace cudaemu::analysis
