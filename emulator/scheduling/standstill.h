#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "emulator/host/threads.h"

namespace cudaemu::emulator {

class Operation;

/// Who, outside its cluster, could change the memory that a spinning thread reads.
enum class Helpers : uint8_t {
  None,         ///< Shared and local memory.
  Operations,   ///< Device memory: other blocks, and work that the host may yet submit.
  HostThreads,  ///< Pinned and managed memory.
  Anyone,       ///< The program's own pages, which another process may share.
};

/// Knows when nothing is left that could end a wait. The scheduler's lock guards it, `era` apart.
struct Standstill {
  /// Notes that `operation` repeats itself, and returns whether all else does too, or waits.
  bool isReached(const Operation& operation, uint64_t since, Helpers helpers, size_t ownThreads);
  void noteCaller();

  std::atomic<uint64_t> era = 1;          ///< Advances whenever anything new happens.
  size_t runnable = 0;                    ///< Operations that wait for no other.
  std::vector<const Operation*> awaited;  ///< By the host threads that wait.

 private:
  bool areGone(Helpers helpers, size_t ownThreads);

  std::set<ThreadId> callers_;
  uint64_t stalledEra_ = 0;
  uint64_t unaidedEra_ = 0;  ///< It began when no helper was left.
  std::map<const Operation*, Helpers> stalled_;
};

}  // namespace cudaemu::emulator
