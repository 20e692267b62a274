#include "analysis/checks/host/flags.h"

#include <bit>

#include "analysis/checks/streams/journal.h"

namespace cudaemu::analysis {
namespace {

bool hasSystemFence(const emulator::Kernel& kernel) {
  return std::ranges::any_of(kernel.routines(), [](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, [](const ptx::Instruction& each) {
      return (each.opcode() == ptx::Opcode::Fence || each.opcode() == ptx::Opcode::Membar) &&
             each.mnemonic->semantics.scope == ptx::Scope::Sys;
    });
  });
}

bool meetsHost(const ptx::Instruction& instruction) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.semantics.ordering == ptx::Ordering::Weak) return false;
  if (mnemonic.semantics.scope == ptx::Scope::Sys) return true;
  // Code that is older than scopes sets a flag with `atomicExch`, and polls one by adding 0.
  if (instruction.opcode() != ptx::Opcode::Atom) return false;
  const ptx::Operand& last = instruction.operands.back();
  return mnemonic.has("exch") || mnemonic.has("cas") || (last.is(ptx::Operand::Kind::Integer) && last.value == 0);
}

}  // namespace

bool canSignal(const emulator::Kernel& kernel) {
  return hasSystemFence(kernel) || std::ranges::any_of(kernel.routines(), [](const emulator::Routine& routine) {
           return std::ranges::any_of(routine.code.instructions, [](const ptx::Instruction& each) {
             return each.hasEffect(ptx::kWrites) && each.mnemonic->space() != ptx::Space::Shared && meetsHost(each);
           });
         });
}

void addAsHostSees(const Use& use, std::vector<Use>& uses) {
  const auto image = use.step->image.lock();
  if (!isStrong(use.patch.touch) || isSystemWide(use.patch.touch) || !image || hasSystemFence(*use.step->kernel))
    return uses.push_back(use);
  Use strong = use;
  strong.patch.widen(use.patch.begin, use.patch.end);
  Use weak = strong;
  weak.patch.touch = isWrite(use.patch.touch) ? Touch::Write : Touch::Read;
  for (uint32_t word = 0; word < use.patch.end - use.patch.begin; ++word) {
    const emulator::Site site = siteAt(*use.step->kernel, use.patch.siteAt(use.patch.begin + word));
    (meetsHost(*site.instruction) ? weak : strong).patch.bits[word] = 0;
  }
  for (Use* part : {&strong, &weak}) {
    part->patch.trim();
    if (part->patch.begin != part->patch.end) uses.push_back(std::move(*part));
  }
}

bool isSwappedForDevice(const Use& use, uint64_t address) {
  const auto image = use.step->image.lock();
  if (use.patch.touch != Touch::StrongWrite || !image || hasSystemFence(*use.step->kernel)) return false;
  return siteAt(*use.step->kernel, use.patch.siteAt(Patch::wordOf(address))).mnemonic().has("cas");
}

bool precedesFlag(const Use& use, uint64_t address, HostRange flags) {
  if (!use.journal) return false;  // It has no fence that reaches far enough.
  if (use.step->hasTooManyFlags || !use.journal->isWhole(true) || !use.journal->isWhole(false)) return true;
  constexpr uint64_t kWidestFlag = 16;
  const std::map<uint64_t, Clock>& released = use.step->releasedToHost;
  Past past;
  for (auto flag = released.lower_bound(flags.begin - flags.begin % kWidestFlag);
       flag != released.lower_bound(flags.end); ++flag) {
    const uint64_t widest = std::min(kWidestFlag, uint64_t{1} << std::countr_zero(flag->first));
    const bool hidesNext = std::next(flag) != released.end() && std::next(flag)->first <= flags.begin;
    if (flag->first + widest > flags.begin && !hidesNext) past.join(flag->second);
  }
  const uint64_t line = address / kLineBytes;
  for (const bool areEarly : {true, false}) {
    for (const Journal::Entry& entry : use.journal->entries(areEarly, use.patch.touch, line, line + 1)) {
      LanePattern rest = entry.pattern;
      rest.lanes &= ~past.lanesOf(entry.stamp);
      if (rest.lanes != 0 && (rest.bytes() >> address % kLineBytes & 1) != 0) return false;
    }
  }
  return true;
}

std::optional<uint64_t> firstByteIn(const Patch& patch, HostRange range) {
  range = range.within(rangeOf(patch));
  for (uint64_t at = range.begin; at < range.end; at = at / 64 * 64 + 64) {
    const uint64_t bits = patch.bitsAt(Patch::wordOf(at)) >> at % 64;
    if (const uint64_t first = at + static_cast<unsigned>(std::countr_zero(bits)); bits != 0 && first < range.end)
      return first;
  }
  return std::nullopt;
}

}  // namespace cudaemu::analysis
