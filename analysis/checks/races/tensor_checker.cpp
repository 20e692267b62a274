#include "analysis/checks/races/tensor_checker.h"

#include <fmt/core.h>

#include "analysis/known/known_findings.h"

namespace cudaemu::analysis {
namespace {

using emulator::Synchronisation;

ptx::Opcode opcodeOf(const TensorAccess& access) { return access.point.site->instruction->opcode(); }

Queue queueOf(ptx::Opcode opcode) {
  return opcode == ptx::Opcode::Tcgen05Ld        ? kTensorLoads
         : opcode == ptx::Opcode::Tcgen05St      ? kTensorStores
         : opcode == ptx::Opcode::Tcgen05Dealloc ? kThreads
                                                 : kTensorCore;
}

/// Of two operations of the tensor core, in the order of their issue.
bool arePipelined(const TensorAccess& earlier, const TensorAccess& later) {
  if (opcodeOf(later) != ptx::Opcode::Tcgen05Mma) return false;
  return opcodeOf(earlier) == ptx::Opcode::Tcgen05Cp ||
         (earlier.shape == later.shape && earlier.region.column == later.region.column);
}

std::string tensorOperationOf(const TensorAccess& access) {
  return std::string(ptx::factsOf(opcodeOf(access)).spellings);
}

/// What must end an operation before another may follow it.
std::string waitFor(const TensorAccess& earlier, bool isInOneWarp) {
  const char* then = isInOneWarp ? "" : ", and then synchronise the two warps";
  switch (earlier.stamp.actor.queue) {
    case kTensorLoads: return fmt::format("put tcgen05.wait::ld after the load{}", then);
    case kTensorStores: return fmt::format("put tcgen05.wait::st after the store{}", then);
    default:
      return fmt::format("follow the {} with tcgen05.commit in the same thread, and wait for that mbarrier's phase",
                         tensorOperationOf(earlier));
  }
}

}  // namespace

void TensorChecker::start(const emulator::BlockView& block, std::vector<TensorAccess>& history,
                          LaunchFindings& findings) {
  if (std::exchange(isUsed_, false)) std::ranges::fill(warps_, WarpState{});
  block_ = &block;
  history_ = &history;
  findings_ = &findings;
  loading_ = 0;
}

/// A copy of a register is no use of it, since ptxas makes none.
TensorChecker::Sequel TensorChecker::sequelOf(const emulator::Site& load) {
  const auto [known, isNew] = sequels_.try_emplace(&load, Sequel{ptx::kNone, ptx::kNone});
  if (!isNew) return known->second;
  Sequel& sequel = known->second;
  const std::vector<ptx::Instruction>& code = load.routine->code.instructions;
  std::vector<ptx::RegisterId> loaded;
  load.instruction->collectDefinitions(loaded);
  for (auto at = static_cast<uint32_t>(load.instruction - code.data()) + 1; at < code.size(); ++at) {
    const ptx::Opcode opcode = code[at].opcode();
    if (opcode == ptx::Opcode::BarSync || opcode == ptx::Opcode::BarRed)
      sequel.nextBarrier = std::min(sequel.nextBarrier, at);
    std::vector<ptx::RegisterId> sources;
    code[at].collectUses(sources);
    if (sequel.firstUse != ptx::kNone || std::ranges::find_first_of(sources, loaded) == sources.end()) continue;
    opcode == ptx::Opcode::Mov ? code[at].collectDefinitions(loaded) : void(sequel.firstUse = at);
  }
  return sequel;
}

/// A load whose registers have been used is over (PTX ISA 9.7.16.6.4.5). The text says whether they have.
void TensorChecker::endLoadsUsedBefore(const Synchronisation& event) {
  const bool opens = event.kind == Synchronisation::Kind::BarrierOpen;
  if (!opens && event.site == nullptr) return;
  for (const unsigned warp : emulator::LanesOf{loading_ & (opens ? event.warps : emulator::laneBit(event.warp))}) {
    const auto isUsed = [&](const emulator::Site& load) {
      const auto [firstUse, nextBarrier] = sequelOf(load);
      if (firstUse == ptx::kNone || opens) return firstUse < nextBarrier;
      const ptx::Instruction* here = event.site->instruction;
      return event.site->routine != load.routine || here <= load.instruction ||
             here >= &load.routine->code.instructions[firstUse];
    };
    size_t count = warps_[warp].loads.size();
    while (count != 0 && !isUsed(*warps_[warp].loads[count - 1].first)) --count;
    endLoads(warp, count);
  }
}

/// They end in order.
void TensorChecker::endLoads(unsigned warp, size_t count) {
  auto& loads = warps_[warp].loads;
  if (count != 0) causality_.endWork(warp, kTensorLoads, loads[count - 1].second + 1);
  loads.erase(loads.begin(), loads.begin() + static_cast<ptrdiff_t>(count));
  if (loads.empty()) loading_ &= ~emulator::laneBit(warp);
}

void TensorChecker::check(const Synchronisation& event) {
  using enum ptx::Opcode;
  isUsed_ = true;
  const unsigned warp = event.warp;
  const ptx::Opcode opcode = event.site->instruction->opcode();
  const Stamp stamp = causality_.startWork(warp, queueOf(opcode));
  switch (opcode) {
    case Tcgen05WaitLd: return endLoads(warp, warps_[warp].loads.size());
    case Tcgen05WaitSt: return causality_.endWork(warp, kTensorStores, stamp.time);
    case Tcgen05FenceAfter: return warps_[warp].fenced.join(causality_.past(warp, event.lanes));
    case Tcgen05FenceBefore:
      for (TensorAccess& access : *history_)
        access.isFenced |= access.stamp.block == stamp.block && access.stamp.actor.warp == warp;
      return;
    default: break;
  }
  const TensorAccess access{
      emulator::TensorRegion::of(event),
      stamp,
      event.lanes,
      event.barrier,
      {event.site, event.path, block_->index(), warp * emulator::kWarpSize + emulator::firstLane(event.lanes)}};
  std::erase_if(*history_, [&](const TensorAccess& earlier) {
    if (!earlier.region.meets(access.region)) return false;
    if (opcode == Tcgen05Alloc) return true;
    if (earlier.region.writes || access.region.writes) compare(earlier, access);
    if (opcode == Tcgen05Dealloc) return false;  // The other block of a pair has yet to free them.
    // Whatever would race with the earlier access then races with this one too.
    const bool repeats = !earlier.region.writes && earlier.stamp.block == stamp.block &&
                         earlier.stamp.actor == stamp.actor && earlier.lanes == access.lanes;
    return access.region.covers(earlier.region) && (access.region.writes || repeats);
  });
  if (opcode != Tcgen05Alloc && opcode != Tcgen05Dealloc) history_->push_back(access);
  if (opcode != Tcgen05Ld) return;
  warps_[warp].loads.emplace_back(event.site, stamp.time);
  loading_ |= emulator::laneBit(warp);
}

void TensorChecker::compare(const TensorAccess& earlier, const TensorAccess& later) {
  const unsigned warp = later.stamp.actor.warp;
  const bool isInOneWarp = earlier.isOfWarpOf(later);
  const bool wasCommitted = earlier.stamp.actor.queue == kTensorCore;
  Stamp followed = earlier.stamp;
  const auto knows = [&] { return (earlier.lanes & ~causality_.issuedBefore(followed, warp, later.lanes)) == 0; };
  const bool isOver = knows();
  if (!isOver) {
    if (later.stamp.actor.queue == kThreads && later.region.rank != block_->rank)
      return report(Lack::PeerOrder, earlier, later);
    const bool isInOneThread = isInOneWarp && earlier.lanes == later.lanes;
    followed.actor.queue = kThreads;
    if (!wasCommitted || later.stamp.actor.queue != kTensorCore || (!isInOneThread && !knows()))
      return report(Lack::Order, earlier, later);
    if (!arePipelined(earlier, later)) return report(Lack::Pipeline, earlier, later);
    if (isInOneThread) return;
  }
  if (later.stamp.actor.queue == kThreads || (isInOneWarp && !wasCommitted)) return;
  if (isOver && wasCommitted && later.stamp.actor.queue == kTensorCore && isInOneWarp) return;
  if (!earlier.isFenced && !(isOver && wasCommitted)) return report(Lack::FenceBefore, earlier, later);
  if ((earlier.lanes & ~warps_[warp].fenced.lanesIssued(causality_.numbered(followed))) != 0)
    report(Lack::FenceAfter, earlier, later);
}

void TensorChecker::explain(Finding& finding, Lack lack, const TensorAccess& earlier, const TensorAccess& later) const {
  const std::string first = tensorOperationOf(earlier);
  const std::string second = tensorOperationOf(later);
  const auto say = [&](std::string note, std::string hint) {
    finding.notes = {std::move(note)};
    finding.hint = std::move(hint);
  };
  constexpr const char* kFenceNote =
      "The two are synchronised, but the manual wants a tcgen05.fence on each side of that.";
  switch (lack) {
    case Lack::Order: break;
    case Lack::Pipeline:
      return say(fmt::format("The manual does not promise that a {} stays behind this {}. Much code relies on it.",
                             second, first),
                 waitFor(earlier, true));
    case Lack::PeerOrder:
      return say(
          "The blocks of a pair free their columns together, and the manual wants the accesses of both to be over.",
          "synchronise the two blocks before the tcgen05.dealloc, as with a cluster barrier");
    case Lack::FenceBefore:
      return say(kFenceNote,
                 fmt::format("put tcgen05.fence::before_thread_sync after the {}, before the barrier", first));
    case Lack::FenceAfter:
      return say(kFenceNote, fmt::format("put tcgen05.fence::after_thread_sync after the wait, before the {}", second));
  }
  const bool isInOneWarp = earlier.isOfWarpOf(later);
  if (isInOneWarp && earlier.point.site == later.point.site && earlier.lanes != later.lanes) {
    return say(fmt::format("Each thread that executes a {} starts a whole operation of its own.", first),
               "let one thread issue it, such as the one that elect.sync chooses");
  }
  Stamp issued = earlier.stamp;
  issued.actor.queue = kThreads;
  if (isInOneWarp || causality_.issuedBefore(issued, later.stamp.actor.warp, later.lanes) != 0) {
    return say(fmt::format("The {} is asynchronous, and nothing has waited for its end.", first),
               waitFor(earlier, isInOneWarp));
  }
  say(fmt::format("Nothing orders the {} after the {}.", second, first),
      fmt::format("synchronise the two warps, once the {} has been waited for", first));
}

void TensorChecker::report(Lack lack, const TensorAccess& earlier, const TensorAccess& later) {
  // Code that leaves the fences out does so everywhere, and one warning says that.
  const bool lacksFence = lack >= Lack::FenceBefore;
  const uint64_t sites = lacksFence ? 0 : uint64_t{earlier.point.site->id} << 32 | later.point.site->id;
  findings_->add({sites, UINT64_MAX, static_cast<uint64_t>(lack)}, 1, [&] {
    const auto siteOf = [&](const TensorAccess& access, const char* writes, const char* reads) {
      const char* action = opcodeOf(access) == ptx::Opcode::Tcgen05Dealloc ? "frees"
                           : access.region.writes                          ? writes
                                                                           : reads;
      return deviceSite(access.region.writes ? "write" : "read", action, launch_, access.point);
    };
    const unsigned column = std::max(earlier.region.column, later.region.column);
    Finding finding = launchFinding(
        "shared-race",
        fmt::format("{} column {} of tensor memory", lacksFence ? "missing tcgen05.fence for" : "race on", column),
        launch_, {siteOf(later, "writes", "reads"), siteOf(earlier, "had written", "had read")});
    explain(finding, lack, earlier, later);
    if (lack != Lack::Order) finding.severity = Severity::Warning;
    if (const KnownFinding* known = knownTensorRaceAt({launch_, earlier.point, later.point, 0}, lack != Lack::Order)) {
      finding.knownReason = reasonOf(*known);
      finding.hint.clear();
    }
    return finding;
  });
}

}  // namespace cudaemu::analysis
