#pragma once

#include <map>
#include <mutex>

#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/operations.h"

namespace cudaemu::analysis {

/// Pinned and managed memory starts unwritten. A page of it counts as written once the host has touched it.
/// Thread-safe.
class HostTouches {
 public:
  static bool appliesTo(const emulator::Allocation& allocation);

  void add(const emulator::Allocation& allocation);
  void remove(const emulator::Allocation& allocation);

  /// Marks the pages that the host has touched so far, of one side of a copy or of all that a kernel might read.
  void catchUp(const emulator::Strided& side, const emulator::Box& box);
  void catchUpFor(const emulator::Launch& launch);

 private:
  using Untouched = std::vector<bool>;  ///< By page.

  void markTouched(const emulator::Allocation& allocation, Untouched& untouched, uint64_t offset, uint64_t size,
                   bool isAssumed);

  std::mutex mutex_;
  std::map<const emulator::Allocation*, Untouched> allocations_;
  std::atomic<bool> isEmpty_ = true;
  uint64_t pagesAskedAbout_ = 0;
};

}  // namespace cudaemu::analysis
