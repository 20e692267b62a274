#pragma once

#include <map>

#include "emulator/execution/dice.h"
#include "emulator/tool/launch.h"

namespace cudaemu::emulator {

class Gate;
class Pacer;

/// Chooses a launch's next cluster, and through pacers its next warp and asynchronous completion.
///
/// Where threads do not synchronise, no order can hide a race, so they go in the fastest. Otherwise seed 0 gives a
/// hostile order, and any other seed a random one. Clusters change places only within a *wave*, which is as many as a
/// GPU would hold at once. So whatever a cluster may count on to have started with it can always start.
///
/// The grid's lock guards what is not const.
class SchedulingPolicy {
 public:
  /// It sets `ordinal`, the launch's place among the kernel's, unless an earlier run of the launch has.
  SchedulingPolicy(const Launch& launch, uint64_t capacity, std::optional<uint64_t>& ordinal);

  /// Whether only one worker should run the launch for now, lest their timing undo the order.
  bool isSerial() const { return isSerial_ || isScouting_; }
  /// A turn of the only worker has taken so much CPU time.
  void charge(int64_t nanoseconds);
  /// Whether the seed must repeat the launch, which a change of engine at some moment would prevent.
  bool explores() const { return style_ == Style::Random; }
  /// Whether the host should have a moment to submit work that could run beside it.
  bool awaitsCompany() const { return explores() && isThorough_; }

  bool isScouting() const { return isScouting_; }
  /// Before anything else, these clusters each run up to a gate.
  std::span<const uint64_t> scouts() const { return scouts_; }
  std::unique_ptr<Gate> makeGate() const;
  /// `work` has what each scout did before its gate, if it got there.
  void endScouting(const std::map<uint64_t, uint64_t>& work);

  /// Whether clusters must be taken one at a time, with `takeNext`. Otherwise a position is enough.
  bool goesOneByOne() const { return style_ != Style::Plain; }
  uint64_t takeNext();
  /// The cluster for a number from `takeNext`, or else for a position.
  uint64_t clusterAt(uint64_t position) const;
  /// Whether a later cluster than the next has started, so that on a GPU the next would be resident.
  bool isBehind() const {
    return !upcoming_.empty() && (movesClusters_ ? upcoming_.size() != waveSize_ : upcoming_.back() < highest_);
  }
  /// Whether the last cluster should start only when the others have had a turn.
  bool holdsLastBack() const;
  /// Null if the cluster runs freely.
  std::unique_ptr<Pacer> pacerFor(uint64_t cluster);
  /// The warp that goes first in a block with no pacer.
  unsigned firstWarpOf(Dim3 block) const;

  /// So many clusters now wait for a turn.
  void noteWaiting(size_t count);
  /// How many turns go to waiting clusters before another starts.
  size_t resumesAfterStart() { return explores() ? dice_.below(3) : 1; }
  /// The place in the queue of the one that goes on.
  size_t chooseWaiting(size_t count);

 private:
  enum class Style : uint8_t { Plain, Hostile, Random };

  void planWave();

  const Launch& launch_;
  Kernel::History& history_;
  const uint64_t capacity_;
  const uint64_t seed_;
  uint64_t ordinal_ = 0;  ///< Among the kernel's launches.
  Style style_ = Style::Plain;
  bool isThorough_ = false;  ///< What costs time is done in only a few of a kernel's launches.
  bool movesClusters_ = false;
  std::atomic<bool> isSerial_ = false;
  std::atomic<bool> isScouting_ = false;
  Dice dice_;
  uint64_t rarity_ = 0;
  uint64_t paced_ = 0;
  std::vector<uint64_t> scouts_;
  std::vector<uint64_t> upcoming_;  ///< The rest of the wave, with the next at the back.
  uint64_t waveSize_ = 0;
  uint64_t planned_ = 0;
  uint64_t highest_ = 0;  ///< Of those taken.
};

}  // namespace cudaemu::emulator
