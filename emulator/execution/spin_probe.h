#pragma once

#include <unordered_set>
#include <utility>

#include "emulator/execution/spin_slice.h"
#include "emulator/scheduling/standstill.h"

namespace cudaemu::emulator {

class Warp;

/// Sees each instruction that a cluster executes, and notices when none of them meets a new value any more.
class SpinProbe {
 public:
  /// False once it has seen so many values that the cluster is plainly at work.
  bool observe(Warp& warp, const Site& site);
  bool isOverwhelmed() const { return changes_ > kMostChanges; }
  bool isRepeating() const { return repeats_ > kLeastRepeats + kRepeatsPerValue * seen_.size(); }
  /// Whether it has met a new value since this was last asked.
  bool takeNews() { return std::exchange(hasNews_, false); }
  void restartCount() { repeats_ = 0; }
  /// Whether a later time could make it do something else.
  bool dependsOnTime() const { return hasPolled_ && slice_.dependsOnTime(); }

  Helpers helpers = Helpers::None;    ///< Who could change what it reads.
  std::map<const Warp*, Poll> polls;  ///< Each warp's latest read.

 private:
  static constexpr size_t kMostChanges = 8192;
  static constexpr size_t kLeastRepeats = 1024;
  static constexpr size_t kRepeatsPerValue = 8;
  /// A warp that reads the clock so often between polls only passes the time, which will end.
  static constexpr uint32_t kMostClockReads = 1 << 14;

  struct WarpState {
    std::unordered_map<const Site*, uint64_t> latest;  ///< The hash of each instruction's operands.
    uint64_t hash = 0;                                 ///< Of all those.
    uint32_t clockReads = 0;
  };

  uint64_t hashOf(Warp& warp, const Site& site);
  void noteRead(Warp& warp, const Site& site);

  std::unordered_set<uint64_t> seen_;
  std::unordered_map<const Warp*, WarpState> warps_;
  SpinSlice slice_;
  size_t changes_ = 0;  ///< New values at instructions that their warp had executed before.
  uint64_t repeats_ = 0;
  bool hasNews_ = false;
  bool hasPolled_ = false;
  const DecodedRoutine* routine_ = nullptr;
  const Flow* flow_ = nullptr;
  std::vector<uint32_t> registers_;
};

}  // namespace cudaemu::emulator
