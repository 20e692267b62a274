#include "analysis/ordering/kernel_facts.h"

#include <algorithm>
#include <map>
#include <set>

#include "ptx/ir/cfg.h"
#include "ptx/passes/tag_narrow_atomics.h"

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

/// What a thread can do from one place until it meets a barrier.
struct Interval {
  std::vector<uint32_t> accesses;    ///< Of shared memory.
  std::vector<uint32_t> successors;  ///< The places after those barriers.
};

Interval intervalFrom(const ptx::Function& code, uint32_t start, std::vector<uint32_t>& seenFrom) {
  Interval interval;
  std::vector<uint32_t> reached;
  const auto reach = [&](uint32_t position) {
    if (position < code.instructions.size() && seenFrom[position] != start) reached.push_back(position);
    if (position < code.instructions.size()) seenFrom[position] = start;
  };
  reach(start);
  for (size_t n = 0; n < reached.size(); ++n) {  // NOLINT(modernize-loop-convert): it grows.
    const Instruction& instruction = code.instructions[reached[n]];
    if (mayTouchShared(instruction)) interval.accesses.push_back(reached[n]);
    if (isBlockBarrier(instruction)) {
      interval.successors.push_back(reached[n] + 1);
      continue;
    }
    if (instruction.opcode() == Opcode::Bra || instruction.opcode() == Opcode::BrxIdx) {
      for (const uint32_t label : ptx::branchTargets(code, instruction)) reach(code.labels[label].position);
    }
    if (ptx::fallsThrough(instruction)) reach(reached[n] + 1);
  }
  return interval;
}

/// The intervals, by their starts, in which two threads can be at once; nothing if there are too many to try. Threads
/// meet at one instruction if it is aligned, and otherwise at any two.
std::optional<std::vector<std::pair<uint32_t, uint32_t>>> concurrentIntervals(
    const ptx::Function& code, const std::map<uint32_t, Interval>& intervals) {
  constexpr size_t kMostTries = 1 << 18;
  const auto isAligned = [&](uint32_t start) { return isAlignedBlockBarrier(code.instructions[start - 1]); };
  std::vector<std::pair<uint32_t, uint32_t>> pairs{{0, 0}};
  std::set seen(pairs.begin(), pairs.end());
  for (size_t n = 0, tries = 0; n < pairs.size(); ++n) {
    for (const uint32_t a : intervals.at(pairs[n].first).successors) {
      for (const uint32_t b : intervals.at(pairs[n].second).successors) {
        if (++tries == kMostTries) return std::nullopt;
        if ((a == b || !isAligned(a) || !isAligned(b)) && seen.emplace(a, b).second) pairs.emplace_back(a, b);
      }
    }
  }
  return pairs;
}

/// Loads never conflict, and atomics of one size are morally strong within a block.
bool mayConflict(const Instruction& a, const Instruction& b) {
  if (!a.hasEffect(ptx::kWrites) && !b.hasEffect(ptx::kWrites)) return false;
  return !isUpdate(a) || !isUpdate(b) || a.mnemonic->types != b.mnemonic->types;
}

}  // namespace

bool isAlignedBlockBarrier(const Instruction& instruction) {
  return isBlockBarrier(instruction) && !isCounted(instruction) && instruction.mnemonic->semantics.isAligned;
}

KernelFacts::KernelFacts(const emulator::Kernel& kernel, bool libraryOrdersBlocks)
    : hasKnownBlockOrder(libraryOrdersBlocks) {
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
  const ptx::Semantics& semantics = mnemonic.semantics;
  const bool isFence = (opcode == Opcode::Fence || opcode == Opcode::Membar) &&
                       semantics.proxy == ptx::Proxy::Generic && !semantics.fencesOnlyMbarrierInit;
  const bool isOrdered = familyOf(instruction) == Family::Memory && ordering >= ptx::Ordering::Acquire;
  releases |= isFence || (isOrdered && ordering != ptx::Ordering::Acquire);
  hasAcquireOperations |= isOrdered && ordering != ptx::Ordering::Release;
  hasWideOrdering |= (isFence || isOrdered) && semantics.scope >= ptx::Scope::Gpu;
  launchesDependents |= semantics.launchesDependents;
  hasNonCoherentLoads |= semantics.proxy == ptx::Proxy::NonCoherent;
  if (opcode == Opcode::CpAsyncWaitGroup || opcode == Opcode::CpAsyncBulkWaitGroup)
    mostGroupsLeft = std::max(mostGroupsLeft, static_cast<uint64_t>(instruction.operands[0].value));
  hasNarrowScopes |= mnemonic.scope.value_or(ptx::Scope::Gpu) < ptx::Scope::Gpu;
  usesClusters |= opcode == Opcode::Mapa || mnemonic.has("cta_group::2") || mnemonic.has("multicast::cluster::all") ||
                  opcode == Opcode::BarrierClusterArrive ||
                  std::ranges::count(mnemonic.spaces, Space::SharedCluster) != 0;
  isAsynchronous |= semantics.group != ptx::AsyncGroup::None;
  hasNarrowAtomics |= ptx::tagsNarrowAtomic(instruction);
  hasTensorMemory |= instruction.hasEffect(ptx::kTensorMemory);
  hasWarpgroups |= opcode == Opcode::WgmmaMmaAsync;
  hasPartialBarriers |= mnemonic.semantics.isMbarrier || (isBlockBarrier(instruction) && isCounted(instruction));
  if (mayTouchShared(instruction)) {
    hasOnlyWeakShared &=
        ordering == ptx::Ordering::Weak && (opcode == Opcode::St || !instruction.hasEffect(ptx::kWrites));
  }
}

/// Where only barriers of the whole block order threads, the text says which accesses can lie between the same two.
void KernelFacts::findHarmlessSites(const emulator::Kernel& kernel) {
  if (ordersWarps() || isAsynchronous) return;
  const ptx::Function& code = kernel.entry().code;
  for (const Routine& routine : kernel.routines()) {
    for (const Instruction& instruction : routine.code.instructions) {
      if (&routine.code != &code && (isBlockBarrier(instruction) || mayTouchShared(instruction))) return;
      if (isBlockBarrier(instruction) && (instruction.opcode() == Opcode::BarArrive || instruction.isGuarded())) return;
    }
  }
  std::map<uint32_t, Interval> intervals;
  std::vector<uint32_t> seenFrom(code.instructions.size(), ptx::kNone);
  for (uint32_t start = 0; start <= code.instructions.size(); ++start) {
    if (start == 0 || isBlockBarrier(code.instructions[start - 1]))
      intervals[start] = intervalFrom(code, start, seenFrom);
  }
  const auto pairs = concurrentIntervals(code, intervals);
  if (!pairs) return;
  std::fill_n(isHarmlessInShared.begin(), code.instructions.size(), true);
  for (const auto& [a, b] : *pairs) {
    const std::vector<uint32_t>& own = intervals[a].accesses;
    const std::vector<uint32_t>& others = intervals[b].accesses;
    const auto conflicts = [&](uint32_t position) {
      return mayConflict(code.instructions[own.front()], code.instructions[position]);
    };
    if (own.empty() || (std::ranges::none_of(own, conflicts) && std::ranges::none_of(others, conflicts))) continue;
    for (const uint32_t position : own) isHarmlessInShared[position] = false;
  }
}

}  // namespace cudaemu::analysis
