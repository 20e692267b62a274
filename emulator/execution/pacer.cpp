#include "emulator/execution/pacer.h"

#include "emulator/execution/cluster.h"
#include "emulator/execution/hostile_order.h"

namespace cudaemu::emulator {
namespace {

/// Others count on a store more often than on a load.
constexpr uint64_t kWorkOfStore = 16;
constexpr uint64_t kMostRoundsLate = 16;
/// About what it costs. No deadlock is declared until the pacer has left.
constexpr uint64_t kStepsPerPreemption = 128;

/// Whether other threads could tell by the instruction how far this one has come, or it how far they have.
bool meetsOthers(const WarpView& warp, const Site& site) {
  return site.instruction->hasEffect(ptx::kReads | ptx::kWrites) && (site.isStrong() || site.semantics().isMbarrier) &&
         executingLanes(warp, *site.instruction) != 0;
}

uint64_t workOf(const WarpView& warp, const Site& site) {
  const ptx::Space space = site.mnemonic().space();
  if (space == ptx::Space::Local || space == ptx::Space::Param || executingLanes(warp, *site.instruction) == 0)
    return 0;
  if (site.instruction->hasEffect(ptx::kWrites)) return kWorkOfStore;
  return site.instruction->hasEffect(ptx::kReads) ? 1 : 0;
}

}  // namespace

bool Pacer::holds(const WarpView& warp, const Site& site) {
  if (stepsLeft_ == 0) {
    if (mayLeave()) warp.block.cluster.noteProgress();  // The next round goes without it.
    return true;
  }
  --stepsLeft_;
  const bool stops = stopsAt(warp, site);
  if (stops && mayLeave()) stepsLeft_ -= std::min(stepsLeft_, kStepsPerPreemption);
  return stops;
}

bool Gate::stopsAt(const WarpView& warp, const Site& site) {
  if (isOpen_) return false;
  Arrival& arrival = arrivals_[&warp];
  if (site.instruction->hasEffect(ptx::kReads) && meetsOthers(warp, site)) return arrival.isHere = true;
  const uint64_t work = workOf(warp, site);
  work_ += work;
  arrival.work = site.instruction->opcode() == ptx::Opcode::BarSync ? 0 : arrival.work + work;
  return false;
}

std::optional<uint64_t> Gate::open(Cluster& cluster) {
  isOpen_ = true;
  bool isAnyHere = false;
  for (Block& block : cluster.blocks()) {
    std::map<uint8_t, uint64_t> work;
    for (const Warp& warp : block.warps()) {
      if (const Arrival& arrival = arrivals_[&warp]; arrival.isHere)
        work[static_cast<uint8_t>(warp.index)] = arrival.work;
    }
    arrangeHostile<uint8_t>(block.warpOrder(), 0, ordinal_);
    delayBusiest(block.warpOrder(), work);
    isAnyHere = isAnyHere || !work.empty();
  }
  return isAnyHere ? std::optional(work_) : std::nullopt;
}

bool Explorer::stopsAt(const WarpView& warp, const Site& site) {
  return meetsOthers(warp, site) && dice_.below(rarity_) == 0;
}

bool Explorer::beginRound(Cluster& cluster) {
  completeUpTo(++round_);
  for (Block& block : cluster.blocks()) dice_.shuffle(block.warpOrder());
  return !late_.empty();
}

bool Explorer::delays(const std::function<void()>& completion) {
  late_.emplace(round_ + 1 + dice_.below(kMostRoundsLate), completion);
  return true;
}

void Explorer::completeUpTo(uint64_t round) {
  while (!late_.empty() && late_.begin()->first <= round) late_.extract(late_.begin()).mapped()();
}

}  // namespace cudaemu::emulator
