#include "analysis/races/kernel_facts.h"

#include <algorithm>

#include "ptx/cfg.h"

namespace cudaemu::analysis {
namespace {

using emulator::Routine;
using ptx::Family;
using ptx::Instruction;
using ptx::Opcode;
using ptx::Space;

Family familyOf(const Instruction& instruction) { return ptx::factsOf(instruction.opcode()).family; }
bool isUpdate(const Instruction& instruction) {
  return instruction.opcode() == Opcode::Atom || instruction.opcode() == Opcode::Red;
}
bool isBlockBarrier(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  return opcode == Opcode::BarSync || opcode == Opcode::BarRed || opcode == Opcode::BarArrive;
}
bool isCounted(const Instruction& barrier) {
  return barrier.operands.size() == (barrier.opcode() == Opcode::BarRed ? 4 : 2);
}

bool mayTouchShared(const Instruction& instruction) {
  const Space space = instruction.mnemonic->space();
  return instruction.hasEffect(ptx::kReads | ptx::kWrites) &&
         (space == Space::Shared || space == Space::SharedCluster || space == Space::Generic ||
          familyOf(instruction) == Family::Async);
}

/// The instructions that a thread can run from `start` until it meets a barrier.
std::vector<uint32_t> intervalFrom(const ptx::Function& code, uint32_t start, std::vector<uint32_t>& seenFrom) {
  std::vector<uint32_t> reached;
  const auto reach = [&](uint32_t position) {
    if (position < code.instructions.size() && seenFrom[position] != start) reached.push_back(position);
    if (position < code.instructions.size()) seenFrom[position] = start;
  };
  reach(start);
  for (size_t n = 0; n < reached.size(); ++n) {  // NOLINT(modernize-loop-convert): it grows.
    const Instruction& instruction = code.instructions[reached[n]];
    if (isBlockBarrier(instruction)) continue;
    if (instruction.opcode() == Opcode::Bra || instruction.opcode() == Opcode::BrxIdx) {
      for (const uint32_t label : ptx::branchTargets(code, instruction)) reach(code.labels[label].position);
    }
    if (ptx::fallsThrough(instruction)) reach(reached[n] + 1);
  }
  return reached;
}

/// Loads never conflict, and atomics of one size are morally strong within a block.
bool mayConflict(const Instruction& a, const Instruction& b) {
  if (!a.hasEffect(ptx::kWrites) && !b.hasEffect(ptx::kWrites)) return false;
  return !isUpdate(a) || !isUpdate(b) || a.mnemonic->types != b.mnemonic->types;
}

}  // namespace

bool isAlignedBlockBarrier(const Instruction& instruction) {
  return isBlockBarrier(instruction) && !isCounted(instruction) &&
         (instruction.mnemonic->spelling.starts_with("bar.") || instruction.mnemonic->has("aligned"));
}

KernelFacts::KernelFacts(const emulator::Kernel& kernel) {
  for (const Routine& routine : kernel.routines()) {
    for (const Instruction& instruction : routine.code.instructions) note(instruction);
    isHarmlessInShared.resize(isHarmlessInShared.size() + routine.code.instructions.size());
  }
  findHarmlessSites(kernel);
}

void KernelFacts::note(const Instruction& instruction) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const Opcode opcode = instruction.opcode();
  const ptx::Ordering ordering = mnemonic.ordering.value_or(ptx::Ordering::Weak);
  const bool isMbarrier = mnemonic.spelling.starts_with("mbarrier");
  releases |= opcode == Opcode::Fence || opcode == Opcode::Membar ||
              (familyOf(instruction) == Family::Memory && ordering >= ptx::Ordering::Release);
  hasNarrowScopes |= mnemonic.scope.value_or(ptx::Scope::Gpu) < ptx::Scope::Gpu;
  usesClusters |= opcode == Opcode::Mapa || opcode == Opcode::BarrierClusterArrive ||
                  std::ranges::count(mnemonic.spaces, Space::SharedCluster) != 0;
  isAsynchronous |= familyOf(instruction) == Family::Async || opcode == Opcode::WgmmaMmaAsync;
  hasPartialBarriers |= isMbarrier || (isBlockBarrier(instruction) && isCounted(instruction));
  if (mayTouchShared(instruction)) {
    hasOnlyWeakShared &=
        ordering == ptx::Ordering::Weak && (opcode == Opcode::St || !instruction.hasEffect(ptx::kWrites));
  }
}

/// When every barrier is aligned, all threads begin an interval at the same one, so the text says what it can hold.
void KernelFacts::findHarmlessSites(const emulator::Kernel& kernel) {
  if (ordersWarps() || isAsynchronous) return;
  const ptx::Function& code = kernel.entry().code;
  for (const Routine& routine : kernel.routines()) {
    for (const Instruction& instruction : routine.code.instructions) {
      if (&routine.code != &code && (isBlockBarrier(instruction) || mayTouchShared(instruction))) return;
      if (isBlockBarrier(instruction) && (!isAlignedBlockBarrier(instruction) || instruction.isGuarded())) return;
    }
  }
  std::fill_n(isHarmlessInShared.begin(), code.instructions.size(), true);
  std::vector<uint32_t> seenFrom(code.instructions.size(), ptx::kNone);
  for (uint32_t start = 0; start < code.instructions.size(); ++start) {
    if (start != 0 && !isBlockBarrier(code.instructions[start - 1])) continue;
    std::vector<uint32_t> accesses = intervalFrom(code, start, seenFrom);
    std::erase_if(accesses, [&](uint32_t position) { return !mayTouchShared(code.instructions[position]); });
    const auto conflicts = [&](uint32_t position) {
      return mayConflict(code.instructions[accesses.front()], code.instructions[position]);
    };
    if (std::ranges::none_of(accesses, conflicts)) continue;
    for (const uint32_t position : accesses) isHarmlessInShared[position] = false;
  }
}

}  // namespace cudaemu::analysis
