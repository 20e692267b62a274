#include "emulator/execution/spin_probe.h"

#include "emulator/execution/block.h"
#include "emulator/execution/dice.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/flow.h"

namespace cudaemu::emulator {
namespace {

bool loopsBack(const WarpView& warp, const Site& site) {
  return site.instruction->opcode() == ptx::Opcode::Bra &&
         site.routine->code.labels[site.instruction->operands[0].index].position <= positionOf(warp, site);
}

uint64_t firstAddressOf(const WarpView& warp, const Site& site) {
  const std::vector<ptx::Operand>& operands = site.instruction->operands;
  const auto address = std::ranges::find(operands, ptx::Operand::Kind::Address, &ptx::Operand::kind);
  if (address == operands.end() || address->elements.empty()) return 0;
  return addressGiven(warp, site, *address, firstLane(warp.active));
}

}  // namespace

void SpinProbe::noteRead(Warp& warp, const Site& site) {
  const ptx::Space space = site.mnemonic().space();
  if (space == ptx::Space::Local || space == ptx::Space::Param) return;
  if (site.polls || !polls.contains(&warp) || !polls[&warp].site->polls)
    polls[&warp] = {&site, warp.frame().path, firstAddressOf(warp, site)};
  if (windowOf(space) != 0) return;
  for (const ptx::Operand& operand : site.instruction->operands) {
    if (!operand.is(ptx::Operand::Kind::Address) || operand.elements.empty()) continue;
    for (const unsigned lane : LanesOf{warp.active}) {
      const uint64_t address = addressGiven(warp, site, operand, lane);
      if (inWindow(address, kSharedWindow) || inWindow(address, kLocalWindow) || inWindow(address, kParamWindow))
        continue;
      const Allocation* allocation = warp.block.memory.nearOwned(address);
      helpers = std::max(helpers, allocation == nullptr || allocation->isShared ? Helpers::Anyone
                                  : isHostVisible(allocation->kind)             ? Helpers::HostThreads
                                                                                : Helpers::Operations);
    }
  }
}

/// Until it has polled, the cluster is most likely at work, which the wider of the two slices shows sooner.
uint64_t SpinProbe::hashOf(Warp& warp, const Site& site) {
  if (std::exchange(routine_, warp.frame().routine) != routine_) flow_ = &flowOf(warp.launch().program(), *routine_);
  uint64_t hash = mixed(mixed(site.id, warp.block.rank * kWarpSize + warp.index), warp.frame().depth);
  if (!(hasPolled_ ? slice_.follow(warp, site, *flow_) : flow_->matters[positionOf(warp, site)])) return hash;
  registers_.clear();
  site.instruction->collectUses(registers_);
  for (const ptx::RegisterId id : registers_) {
    const ptx::Operand operand = ptx::Operand::ofRegister(id);
    for (const unsigned lane : LanesOf{warp.active}) hash = mixed(hash + lane, valueIn(warp, operand, lane));
  }
  return hash;
}

bool SpinProbe::observe(Warp& warp, const Site& site) {
  const bool reads = site.instruction->hasEffect(ptx::kReads);
  WarpState& state = warps_[&warp];
  if (site.polls && reads) {
    hasPolled_ = true;
    state.clockReads = 0;
  }
  uint64_t hash = hashOf(warp, site);
  const auto [latest, isFirst] = state.latest.try_emplace(&site, 0);
  state.hash ^= std::exchange(latest->second, hash) ^ hash;
  // Nested loops meet only old values for a long time, but in new combinations.
  if (loopsBack(warp, site)) hash = mixed(mixed(hash, 1), state.hash);
  ++repeats_;
  const bool onlyPassesTime = site.readsClock() && ++state.clockReads > kMostClockReads && dependsOnTime();
  if (!seen_.insert(hash).second && !onlyPassesTime) return true;
  if (reads) noteRead(warp, site);
  if (!isFirst) ++changes_;
  repeats_ = 0;
  hasNews_ = true;
  return !isOverwhelmed();
}

}  // namespace cudaemu::emulator
