#pragma once

#include <deque>

#include "emulator/execution/block.h"

namespace cudaemu::emulator {

/// The unit of scheduling, usually of one block. One worker runs it at a time, so its shared memory needs no locks.
class Cluster : public ClusterView {
 public:
  explicit Cluster(Grid& launch);

  /// Null lets its warps run freely.
  void pace(std::shared_ptr<Pacer> pacer);
  bool isPaced() const { return pacer_ != nullptr; }

  /// Readies it as the launch's cluster `number`.
  void start(uint64_t number);
  /// Never returns `Stuck`: that is a deadlock, which fails the launch.
  Outcome run();
  void end();
  /// Its worker turns to something else.
  void rest();

  /// Fails the launch, at a place where one of its threads waits.
  void reportStall(FaultKind kind);

  /// One of its live warps.
  const Warp& firstWarp() const;
  Dim3 index() const { return index_; }
  std::deque<Block>& blocks() { return blocks_; }

  /// The warp's active lanes reach `barrier.cluster.arrive`.
  void arrive(Warp& warp);
  /// The warp's lanes that have arrived, in a phase that is not complete yet.
  Mask arrived(const Warp& warp) const { return arrived_[placeOf(warp)]; }
  /// Some threads have exited, which the barrier no longer waits for.
  void noteExit() {
    if (hasArrivals_) openIfComplete();
  }

 private:
  static size_t placeOf(const Warp& warp) { return warp.block.rank * warp.block.warps().size() + warp.index; }
  void openIfComplete();
  Outcome runRound();

  Grid& grid_;
  Dim3 index_;
  std::deque<Block> blocks_;
  std::vector<Mask> arrived_;
  std::shared_ptr<Pacer> pacer_;
  std::optional<uint32_t> floatFlags_;  ///< While it waits. They go with it from worker to worker, for tools.
  bool hasArrivals_ = false;
};

}  // namespace cudaemu::emulator
