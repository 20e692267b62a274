#pragma once

#include <functional>
#include <map>
#include <optional>

#include "emulator/execution/dice.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {

class Cluster;

/// Carries out the scheduling policy within one cluster. While it does, the warps go one instruction at a time.
class Pacer {
 public:
  /// It leaves the cluster after so many warp instructions.
  explicit Pacer(uint64_t steps) : stepsLeft_(steps) {}
  virtual ~Pacer() = default;

  /// Before `warp.active` execute the instruction. True holds the whole warp until its next turn.
  bool holds(const WarpView& warp, const Site& site);
  bool isSpent() const { return stepsLeft_ == 0 && mayLeave(); }

  /// Before each round of the cluster's blocks. Gives whether it has more to do in later rounds.
  virtual bool beginRound(Cluster& /*cluster*/) { return false; }
  /// Whether it takes over the completion of an asynchronous operation, to make it later.
  virtual bool delays(const std::function<void()>& /*completion*/) { return false; }
  virtual void completeAll() {}

 private:
  virtual bool mayLeave() const { return true; }
  virtual bool stopsAt(const WarpView& warp, const Site& site) = 0;

  uint64_t stepsLeft_;
};

/// Stops each warp where it would first synchronise, and notes how much it did before. Then it lets them go on, in a
/// hostile order.
class Gate final : public Pacer {
 public:
  Gate(uint64_t steps, uint64_t launchOrdinal) : Pacer(steps), ordinal_(launchOrdinal) {}

  /// Gives the cluster's work so far, unless none of its warps got here.
  std::optional<uint64_t> open(Cluster& cluster);

 private:
  struct Arrival {
    uint64_t work = 0;  ///< Since the warp's last barrier.
    bool isHere = false;
  };

  bool mayLeave() const override { return isOpen_; }
  bool stopsAt(const WarpView& warp, const Site& site) override;

  uint64_t ordinal_;
  bool isOpen_ = false;
  uint64_t work_ = 0;
  std::map<const WarpView*, Arrival> arrivals_;
};

/// At random, it orders the warps, pre-empts them where they synchronise, and completes transactions late.
class Explorer final : public Pacer {
 public:
  /// It pre-empts once in `rarity` chances.
  Explorer(uint64_t steps, Dice dice, uint64_t rarity) : Pacer(steps), dice_(dice), rarity_(rarity) {}

  bool beginRound(Cluster& cluster) override;
  bool delays(const std::function<void()>& completion) override;
  void completeAll() override { completeUpTo(UINT64_MAX); }

 private:
  bool stopsAt(const WarpView& warp, const Site& site) override;
  void completeUpTo(uint64_t round);

  Dice dice_;
  uint64_t rarity_;
  uint64_t round_ = 0;
  std::multimap<uint64_t, std::function<void()>> late_;  ///< By the round in which each is due.
};

}  // namespace cudaemu::emulator
