#pragma once

#include <deque>

#include "emulator/execution/block.h"

namespace cudaemu::emulator {

/// The unit of scheduling, usually of one block. One worker runs it at a time, so its shared memory needs no locks.
class Cluster {
 public:
  explicit Cluster(Launch& launch);

  /// Readies it as the launch's cluster `number`.
  void start(uint64_t number);
  /// Never returns `Stuck`: that is a deadlock, which fails the launch.
  Outcome run();
  void end();

  Dim3 index() const { return index_; }
  uint64_t number() const { return number_; }
  std::deque<Block>& blocks() { return blocks_; }

 private:
  void reportStall(FaultKind kind);

  Launch& launch_;
  Dim3 index_;
  uint64_t number_ = 0;
  std::deque<Block> blocks_;
};

}  // namespace cudaemu::emulator
