#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "emulator/host/host_stack.h"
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

/// What a host thread does while the device waits.
struct HostActivity {
  enum class Kind : uint8_t {
    Waits,    ///< For another thread, or for the device, with no time limit.
    Queries,  ///< Asks over and over whether work is done, and does little else.
    Repeats,  ///< Comes back to the same state over and over, as when it polls a flag.
    Sleeps,   ///< In a system call that may end by itself.
    Works,
  };

  bool mayHelp() const { return kind >= Kind::Sleeps; }

  Kind kind = Kind::Works;
  HostStack stack{};
};

/// Knows when nothing is left that could end a wait. The scheduler's lock guards it, `era` apart.
struct Standstill {
  /// Notes that `operation` repeats itself, and returns whether all else does too, or waits.
  bool isReached(const Operation& operation, uint64_t since, Helpers helpers, size_t ownThreads);
  void noteCaller();
  /// Whether all the operations that can run have only repeated themselves for a moment.
  bool isStalled() const;

  std::atomic<uint64_t> era = 1;          ///< Advances whenever anything new happens.
  size_t runnable = 0;                    ///< Operations that wait for no other.
  std::vector<const Operation*> awaited;  ///< By the host threads that wait.
  uint64_t abandonedEra = 0;              ///< The host has been seen to do nothing but wait or poll in it.
  std::vector<HostActivity> idleHost;     ///< As it was then seen.

 private:
  bool areGone(Helpers helpers, size_t ownThreads);

  std::set<ThreadId> callers_;
  uint64_t stalledEra_ = 0;
  uint64_t stillEra_ = 0;  ///< The latest in which all operations stalled.
  int64_t stillSince_ = 0;
  uint64_t unaidedEra_ = 0;  ///< It began when no helper was left.
  std::map<const Operation*, Helpers> stalled_;
};

}  // namespace cudaemu::emulator
