#include "emulator/execution/deadlock_watch.h"

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/flow.h"
#include "emulator/tool/views.h"

namespace cudaemu::emulator {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0xd6e8feb86659fd93;
  return hash ^ hash >> 32;
}

void attach(Cluster& cluster, const std::shared_ptr<SpinProbe>& probe) {
  for (Block& block : cluster.blocks()) {
    for (Warp& warp : block.warps()) warp.probe = probe;
  }
}

}  // namespace

void SpinProbe::noteRead(Warp& warp, const Site& site) {
  const ptx::Space space = site.mnemonic().space();
  if (space == ptx::Space::Local || space == ptx::Space::Param) return;
  if (site.isStrong() || !polls.contains(&warp) || !polls[&warp].site->isStrong())
    polls[&warp] = {&site, warp.frame().path};
  if (windowOf(space) != 0) return;
  for (const ptx::Operand& operand : site.instruction->operands) {
    if (!operand.is(ptx::Operand::Kind::Address) || operand.elements.empty()) continue;
    const ptx::Operand& base = operand.elements[0];
    const bool isVariable = base.is(ptx::Operand::Kind::Global) || base.is(ptx::Operand::Kind::Local);
    for (const unsigned lane : LanesOf{warp.active}) {
      const uint64_t start =
          isVariable ? warp.launch().kernel().addressOf(*site.routine, base).value_or(0) : valueIn(warp, base, lane);
      const uint64_t address = start + static_cast<uint64_t>(operand.value);
      if (inWindow(address, kSharedWindow) || inWindow(address, kLocalWindow)) continue;
      const Allocation* allocation = warp.block.memory.nearOwned(address);
      helpers = std::max(helpers, allocation == nullptr             ? Helpers::Anyone
                                  : isHostVisible(allocation->kind) ? Helpers::HostThreads
                                                                    : Helpers::Operations);
    }
  }
}

bool SpinProbe::observe(Warp& warp, const Site& site) {
  if (std::exchange(routine_, warp.frame().routine) != routine_) flow_ = &flowOf(warp.launch().program(), *routine_);
  uint64_t hash = mix(mix(site.id, warp.block.rank * kWarpSize + warp.index), warp.frame().depth);
  if (flow_->matters[positionOf(warp, site)]) {
    registers_.clear();
    site.instruction->collectUses(registers_);
    for (const ptx::RegisterId id : registers_) {
      const ptx::Operand operand = ptx::Operand::ofRegister(id);
      for (const unsigned lane : LanesOf{warp.active}) hash = mix(hash + lane, valueIn(warp, operand, lane));
    }
  }
  ++repeats_;
  if (!seen_.insert(hash).second) return true;
  if (site.instruction->hasEffect(ptx::kReads)) noteRead(warp, site);
  repeats_ = 0;
  hasNews_ = true;
  return !isOverwhelmed();
}

/// A kernel that cannot poll is nearly always just long.
bool DeadlockWatch::isTimeToLook(bool mayPoll) {
  const Clock::time_point now = Clock::now();
  if (!std::exchange(hasWaited_, true)) lookAt_ = now + patience_ * (mayPoll ? 1 : 16);
  if (now < lookAt_) return false;
  patience_ = std::min<Clock::duration>(2 * patience_, std::chrono::seconds(2));
  ++round_;
  helpers_ = Helpers::None;
  scout_ = nullptr;
  isSuspicious_ = false;
  return isProbing_ = true;
}

bool DeadlockWatch::isDeadlocked(Launch& launch, Cluster& cluster, size_t peers) {
  Scheduler& scheduler = launch.device().machine.scheduler;
  Subject& subject = subjects_[&cluster];
  if (subject.probe && subject.round == round_ && subject.probe->isOverwhelmed()) noteProgress();
  if (!isProbing_ && !isTimeToLook(launch.program().polls)) {
    if (std::exchange(subject.probe, nullptr)) attach(cluster, nullptr);
    scheduler.noteProgress();
    return false;
  }
  if (subject.round != round_) {
    if (scout_ != nullptr && !isSuspicious_) {
      if (std::exchange(subject.probe, nullptr)) attach(cluster, nullptr);
      return false;
    }
    if (scout_ == nullptr) scout_ = &cluster;
    subject = {std::make_shared<SpinProbe>(), round_};
    attach(cluster, subject.probe);
    scheduler.noteProgress();
    return false;
  }

  // Whatever is new anywhere may be what this cluster waits for, so it must then repeat itself afresh.
  SpinProbe& probe = *subject.probe;
  if (probe.takeNews()) {
    scheduler.noteProgress();
  } else {
    isSuspicious_ = true;
  }
  if (probe.polls.empty() && launch.device().machine.timeoutSeconds > 0) return false;  // A plain endless loop.
  if (probe.helpers == Helpers::None && probe.isRepeating()) return true;
  if (std::exchange(era_, scheduler.era()) != era_) stuck_ = 0;
  if (std::exchange(subject.era, era_) != era_) {
    if (probe.helpers != Helpers::None) probe.restartCount();
    subject.isStuck = false;
  }
  if (!probe.isRepeating()) return false;
  if (!std::exchange(subject.isStuck, true)) ++stuck_;
  helpers_ = std::max(helpers_, probe.helpers);
  return stuck_ == peers && scheduler.isDeadlocked(launch, era_, helpers_);
}

}  // namespace cudaemu::emulator
