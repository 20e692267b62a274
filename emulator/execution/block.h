#pragma once

#include <map>

#include "emulator/execution/access_log.h"
#include "emulator/execution/engine.h"
#include "emulator/execution/warp.h"
#include "emulator/execution/warpgroups.h"
#include "emulator/memory/written_bytes.h"

namespace cudaemu::emulator {

class AddressSpace;
class BlockScreen;
class Cluster;
class Grid;

/// What became of a turn on a worker.
enum class Outcome : uint8_t {
  Done,
  Waiting,  ///< Some warp yielded; run it again later.
  Stuck,    ///< Every live warp is parked.
};

/// A CTA. It is plain data that any worker can resume, and is used again for the launch's later blocks.
class Block final : public BlockView {
 public:
  Block(Grid& owner, Cluster& group, unsigned rankInCluster);

  /// A `Dim3` would be put together in memory, and the CPU would stall to read it back.
  void start(uint32_t x, uint32_t y, uint32_t z);
  Outcome run();
  /// Tells the observers that the block is over, though it may not have finished.
  void end();

  std::span<Warp> warps() { return warps_; }
  std::span<const Warp> warps() const { return warps_; }

  /// The order in which they take turns, which a pacer may change between rounds.
  std::span<uint8_t> warpOrder() { return {warpOrder_.data(), warps_.size()}; }
  /// Null gives the block back its usual order, and its engine.
  void pace(Pacer* pacer);

  /// All of the warp's live lanes have reached the barrier.
  void arrive(Warp& warp, const BarrierRequest& request);
  /// The warp's last lane has exited.
  void retire(Warp& warp);

  // For another engine.

  /// Whether warps should pause where the engine might take them. `isOffering` gives the latest answer.
  bool offersWarps() { return isOffering_ = engine_ && !isSupervised_ && !isPaced_ && engine_->wantsWarps(); }
  bool isOffering() const { return isOffering_; }
  /// Every live thread has reached the same `__syncthreads`, and goes on.
  void passBarrier() {
    if (observed_ != 0) announceOpening({.warps = liveWarps_, .wholeBlock = true, .isInStep = true});
  }
  /// Retires warps that were never started, if nothing can be waiting for them.
  bool retireUnstarted(uint32_t chosen);

  void consultSupervisor() override;
  std::span<const Access> pendingLog() const override { return log_.records(); }

  /// Calls `visit` with the observer of each of `watchers` that has one.
  template <class Visit>
  void tell(Watchers watchers, Visit visit) const {
    for (const unsigned n : LanesOf{Mask{watchers} & observed_}) visit(*observers_[n]);
  }
  BlockObserver* observer(unsigned watcher) const { return observers_[watcher].get(); }
  void announce(const Synchronisation& event, Watchers watchers);
  /// With `keepsOffsets`, they outlive the log and need no copy.
  void log(const Access& access, bool keepsOffsets = false) {
    const size_t valuePlanes = access.values == nullptr ? 0 : (access.size + 3) / 4;
    if (!log_.hasRoom(1 + valuePlanes)) drainLog(false);
    log_.append(access, valuePlanes, keepsOffsets);
    if (isSupervised_) drainLog(false);
  }
  void drainLog(bool closesInterval);
  const CallPath* pathThrough(const Site& call, const CallPath* caller);

  Grid& grid;        ///< The view's launch, whole.
  Cluster& cluster;  ///< Likewise.
  const AddressSpace& memory;
  const SharedLayout::ExtentTable& sharedExtents;
  /// The bytes of shared variables that `writtenShared` lacks. Always 0 unless the program tracks definedness.
  int64_t unwrittenShared = 0;
  WrittenBytes writtenShared;
  Warpgroups warpgroups;
  BlockScreen* screen = nullptr;  ///< Null unless the launch is on trial.

 private:
  void orderWarps();
  void reportHeldColumns();
  void openIfComplete(unsigned id);
  void announceOpening(const Synchronisation& opening);

  std::array<uint8_t, kWarpSize> warpOrder_{};
  bool isPaced_ = false;
  bool ended_ = true;
  std::vector<Warp> warps_;
  uint32_t barriersInUse_ = 0;
  Mask observed_ = 0;
  std::vector<std::unique_ptr<BlockObserver>> observers_;
  AccessLog log_;
  std::unique_ptr<BlockEngine> engine_;
  bool isOffering_ = false;
  unsigned barriersOpened_ = 0;
  std::map<std::pair<const Site*, const CallPath*>, CallPath> paths_;
};

}  // namespace cudaemu::emulator
