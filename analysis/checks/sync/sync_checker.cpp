#include "analysis/checks/sync/sync_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/ordering/kernel_facts.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::firstLane;
using emulator::Mask;
using emulator::Site;
using emulator::Split;
using emulator::WarpView;
using Kind = ptx::Operand::Kind;

/// The operand that names the lanes which take part, if the instruction has one.
const ptx::Operand* membersOf(const ptx::Instruction& instruction) {
  const bool isCollective =
      ptx::factsOf(instruction.opcode()).family == ptx::Family::Collective && instruction.mnemonic->has("sync");
  if (!isCollective && instruction.opcode() != ptx::Opcode::BarWarpSync) return nullptr;
  return instruction.operands.empty() ? nullptr : &instruction.operands.back();
}

/// Whether every definition of `members` is the constant that names all lanes.
bool isFullMask(const ptx::Function& code, const ptx::Operand& members) {
  if (!members.is(Kind::Register))
    return members.is(Kind::Integer) && static_cast<Mask>(members.value) == emulator::kAllLanes;
  return std::ranges::all_of(code.instructions, [&](const ptx::Instruction& instruction) {
    if (instruction.operands.empty()) return true;
    const ptx::Operand& result = instruction.operands[0];
    const bool defines =
        (result == members || std::ranges::count(result.elements, members) != 0) && instruction.hasDestination();
    return !defines || (instruction.opcode() == ptx::Opcode::Mov && instruction.operands[1].is(Kind::Integer) &&
                        isFullMask(code, instruction.operands[1]));
  });
}

class BlockSync : public emulator::BlockObserver {
 public:
  explicit BlockSync(LaunchFindings& findings) : findings_(findings) {}

  Verdict onInstruction(WarpView& warp, const Site& site) override {
    for (const unsigned lane : emulator::LanesOf{executingLanes(warp, *site.instruction)}) {
      const auto named = static_cast<Mask>(valueIn(warp, site.instruction->operands.back(), lane));
      if (!emulator::hasLane(named, lane)) reportAbsence(warp, site, lane, named);
    }
    return Verdict::Proceed;
  }

  void onSynchronise(const emulator::BlockView& block, const emulator::Synchronisation& event) override {
    if (event.kind != emulator::Synchronisation::Kind::BarrierOpen || event.isInStep) return;
    std::pair<const WarpView*, const Split*> first{};
    for (const unsigned index : emulator::LanesOf{event.warps}) {
      const WarpView& warp = block.warps()[index];
      for (const Split& split : warp.splits()) {
        if (first.second == nullptr) first = {&warp, &split};
        if (split.op != first.second->op) return reportDivergence(*first.first, *first.second, warp, split);
      }
    }
  }

 private:
  void reportAbsence(const WarpView& warp, const Site& site, unsigned lane, Mask named) {
    findings_.add({site.id, site.id, 0}, 1, [&] {
      Finding finding = launchFinding("invalid-sync", "warp operation by a lane outside its mask", warp.launch(),
                                      {deviceSite("instruction", "calls", warp.launch(), pointOf(warp, site, lane))});
      finding.notes = {fmt::format("It is lane {}, and the mask is {:#010x}.", lane, named)};
      finding.hint =
          "every lane that calls it must be in the mask; compute the mask with __ballot_sync() of the "
          "branch's own condition";
      return finding;
    });
  }

  void reportDivergence(const WarpView& warp, const Split& split, const WarpView& otherWarp, const Split& other) {
    const Site& site = split.site();
    const Site& otherSite = other.site();
    if (!isAlignedBlockBarrier(*site.instruction) || !isAlignedBlockBarrier(*otherSite.instruction)) return;
    findings_.add({site.id, otherSite.id, 1}, 1, [&] {
      Finding finding = launchFinding("barrier-divergence", "threads wait at different barriers", warp.launch(),
                                      {deviceSite("barrier", "waits at", warp.launch(), pointOf(warp, split)),
                                       deviceSite("barrier", "waits at", warp.launch(), pointOf(otherWarp, other))});
      finding.notes = {"All threads of a block that have not exited must reach the same __syncthreads()."};
      finding.hint = "move the barrier out of the branch, or make the condition the same for the whole block";
      return finding;
    });
  }

  LaunchFindings& findings_;
};

class Observer : public emulator::LaunchObserver {
 public:
  Observer(Collector& collector, bool immediate) : findings_(collector, immediate) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<BlockSync>(findings_); }
  Role roleIn(emulator::Trial& /*trial*/) override { return Role::Joins; }
  void onUndo() override { findings_.clear(); }
  void onEnd() override { findings_.flush(); }

  void onFault(const WarpView& warp, const emulator::Fault& fault) override {
    if (fault.kind != emulator::FaultKind::InvalidSync) return;
    findings_.add({fault.site->id, fault.site->id, 2}, emulator::countLanes(fault.lanes), [&] {
      Finding finding = launchFinding(
          "invalid-sync", "invalid mbarrier operation", warp.launch(),
          {deviceSite("instruction", "executes", warp.launch(), pointOf(warp, *fault.site, firstLane(fault.lanes)))});
      finding.notes = {fmt::format("It is invalid because {}.", fault.detail)};
      finding.hint = fault.detail.starts_with("no mbarrier.init")
                         ? "initialise it with mbarrier.init, and synchronise the block before using it"
                         : "make the count in mbarrier.init the number of arrivals in a phase, and keep it and the "
                           "expected bytes below 2^20";
      return finding;
    });
  }

 private:
  LaunchFindings findings_;
};

}  // namespace

std::unique_ptr<emulator::LaunchObserver> SyncChecker::observe(const emulator::Launch& /*launch*/) {
  return std::make_unique<Observer>(collector_, immediate_);
}

emulator::Subscription SyncChecker::subscribe(const emulator::Kernel& /*kernel*/, const Site& site) {
  const ptx::Operand* members = membersOf(*site.instruction);
  return {.execution = members != nullptr && !isFullMask(site.routine->code, *members)};
}

}  // namespace cudaemu::analysis
