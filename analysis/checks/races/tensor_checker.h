#pragma once

#include <map>

#include "analysis/findings/collector.h"
#include "analysis/ordering/causality.h"
#include "analysis/source/sites.h"
#include "emulator/tool/tensor_memory.h"

namespace cudaemu::analysis {

/// One `tcgen05` operation's access to tensor memory.
struct TensorAccess {
  bool isOfWarpOf(const TensorAccess& other) const {
    return stamp.block == other.stamp.block && stamp.actor.warp == other.stamp.actor.warp;
  }

  emulator::TensorRegion region;
  Stamp stamp;  ///< Its queue says which wait ends it.
  Mask lanes;
  uint32_t shape;
  DevicePoint point;
  bool isFenced = false;  ///< A `tcgen05.fence::before_thread_sync` has followed it.
};

/// Finds races in tensor memory, by the rules of PTX ISA 9.7.16.6. Every operation there is asynchronous, even within
/// its own thread. Any synchronisation passes on that one is over, even a relaxed one, given the `tcgen05` fences.
class TensorChecker {
 public:
  TensorChecker(const emulator::Launch& launch, Causality& causality)
      : launch_(launch), causality_(causality), warps_(launch.warpsPerBlock()) {}

  /// `history` is the cluster's.
  void start(const emulator::BlockView& block, std::vector<TensorAccess>& history, LaunchFindings& findings);
  /// Takes an event of the kind `TensorMemory`.
  void check(const emulator::Synchronisation& event);
  /// Call it before any synchronisation is taken in.
  void endUsedLoads(const emulator::Synchronisation& event) {
    if (loading_ != 0) endLoadsUsedBefore(event);
  }

 private:
  /// Positions that follow a load in its function's text. `ptx::kNone` if there is no such instruction.
  struct Sequel {
    uint32_t firstUse;
    uint32_t nextBarrier;
  };
  struct WarpState {
    std::vector<std::pair<const emulator::Site*, Time>> loads;  ///< Those that are not known to be over.
    Past fenced;  ///< What it knew at its last `fence::after_thread_sync`.
  };
  /// Only the first is an error.
  enum class Lack : uint8_t { Order, Pipeline, PeerOrder, FenceBefore, FenceAfter };

  Sequel sequelOf(const emulator::Site& load);
  void endLoadsUsedBefore(const emulator::Synchronisation& event);
  void endLoads(unsigned warp, size_t count);
  void compare(const TensorAccess& earlier, const TensorAccess& later);
  void explain(Finding& finding, Lack lack, const TensorAccess& earlier, const TensorAccess& later) const;
  void report(Lack lack, const TensorAccess& earlier, const TensorAccess& later);

  const emulator::Launch& launch_;
  Causality& causality_;
  const emulator::BlockView* block_ = nullptr;
  std::vector<TensorAccess>* history_ = nullptr;
  LaunchFindings* findings_ = nullptr;
  std::vector<WarpState> warps_;
  uint32_t loading_ = 0;  ///< The warps that have loads.
  bool isUsed_ = false;
  std::map<const emulator::Site*, Sequel> sequels_;
};

}  // namespace cudaemu::analysis
