#pragma once

#include <atomic>

#include "analysis/traces/format.h"

namespace cudaemu::analysis::traces {

/// What the recorders of one launch share.
struct Recording {
  /// Whether no further block will be traced.
  bool isFull() const { return blocksStarted >= blockLimit || isCapped || hasFailed; }
  /// The first failure is kept, and ends the recording.
  void fail(std::string why) {
    if (!hasFailed.exchange(true)) failure = std::move(why);
  }

  std::shared_ptr<const Listing> listing;
  uint64_t blockLimit = 0;        ///< Blocks with a lower linear index are traced.
  uint64_t instructionLimit = 0;  ///< 0 for none.
  std::atomic<uint64_t> blocksStarted = 0;
  std::atomic<uint64_t> instructions = 0;  ///< Counted only if there is a limit.
  std::atomic<bool> isCapped = false;      ///< That limit has cut something.
  std::atomic<bool> hasLiveLanes = false;  ///< A block ended before its threads did.
  std::atomic<bool> hasFailed = false;
  std::string failure;
};

/// What the recorder needs of each instruction.
emulator::Subscription recorderSubscription(const emulator::Site& site);

/// Turns what the emulator tells of a block into each warp's records. `bufferedWarps` counts the warps of all
/// recorders, which share a fixed amount of memory.
std::unique_ptr<emulator::BlockObserver> makeRecorder(Recording& recording, BlockWriter& writer, unsigned warps,
                                                      std::atomic<uint64_t>& bufferedWarps);

}  // namespace cudaemu::analysis::traces
