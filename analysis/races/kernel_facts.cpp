#include "analysis/races/kernel_facts.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "emulator/execution/launch.h"
#include "emulator/memory/address_space.h"
#include "ptx/cfg.h"

namespace cudaemu::analysis {
namespace {

using emulator::Routine;
using ptx::Family;
using ptx::Instruction;
using ptx::Opcode;
using ptx::Space;
using Kind = ptx::Operand::Kind;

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

/// Whether the instruction may put a pointer together from parts, which `traceStores` cannot follow.
bool assemblesPointer(const Instruction& instruction) {
  if (instruction.opcode() == Opcode::Shl) return instruction.operands.back().value >= 32;
  return instruction.opcode() == Opcode::Bfi ||
         (instruction.opcode() == Opcode::Mov && instruction.operands.back().is(Kind::Vector));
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
    traceStores(kernel, routine);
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

/// Follows each store's address back through unscaled 64-bit arithmetic, to parameters and variables.
void KernelFacts::traceStores(const emulator::Kernel& kernel, const Routine& routine) {
  const ptx::Function& code = routine.code;
  std::vector<std::vector<const Instruction*>> definitions(code.registerTypes.size());
  std::vector<bool> isTraced(definitions.size());
  std::vector<ptx::RegisterId> pending;
  const auto trace = [&](const ptx::Operand& operand) {
    if (operand.is(Kind::Register) && ptx::bitsOf(code.registerTypes[operand.index]) >= 64 &&
        !isTraced[operand.index]) {
      isTraced[operand.index] = true;
      pending.push_back(operand.index);
    } else if (operand.is(Kind::Global) || (operand.is(Kind::Local) && !routine.livesInFrame(operand.index))) {
      writtenVariables_.push_back(kernel.addressOf(routine, operand).value_or(0));
    }
  };

  std::vector<ptx::RegisterId> defined;
  for (const Instruction& instruction : code.instructions) {
    defined.clear();
    instruction.collectDefinitions(defined);
    for (const ptx::RegisterId id : defined) definitions[id].push_back(&instruction);
    const Space space = instruction.mnemonic->space();
    if (!instruction.hasEffect(ptx::kWrites) || familyOf(instruction) == Family::Synchronise ||
        (space != Space::Global && space != Space::Generic))
      continue;
    const auto address = std::ranges::find(instruction.operands, Kind::Address, &ptx::Operand::kind);
    if (address == instruction.operands.end() || address->elements.size() != 1) {
      writesAnywhere_ = true;
    } else {
      trace(address->elements[0]);
    }
  }

  const auto traceLoad = [&](const Instruction& load) {
    if (!load.mnemonic->types.empty() && ptx::bitsOf(load.mnemonic->types[0]) < 64) return;
    const ptx::Operand& address = load.operands.back();
    const bool isParameter = address.is(Kind::Address) && !address.elements.empty() &&
                             address.elements[0].is(Kind::Local) &&
                             routine.isKernelParameter(address.elements[0].index);
    writesAnywhere_ |= !isParameter;
    for (unsigned n = 0; isParameter && n < load.mnemonic->vectorSize; ++n) {
      writtenParameters_.push_back(static_cast<uint32_t>(routine.addresses[address.elements[0].index]) +
                                   static_cast<uint32_t>(address.value) + 8 * n);
    }
  };
  for (size_t n = 0; n < pending.size(); ++n) {  // NOLINT(modernize-loop-convert): it grows.
    for (const Instruction* definition : definitions[pending[n]]) {
      const Opcode opcode = definition->opcode();
      if (definition->hasEffect(ptx::kReads)) {
        traceLoad(*definition);
      } else if (assemblesPointer(*definition)) {
        writesAnywhere_ = true;
      } else if (opcode == Opcode::Mad) {
        trace(definition->operands.back());
      } else if (opcode != Opcode::Mul && opcode != Opcode::Shl) {
        std::ranges::for_each(std::span(definition->operands).subspan(1), trace);
      }
    }
  }
}

std::optional<std::vector<const emulator::Allocation*>> KernelFacts::writableBy(const emulator::Launch& launch) const {
  if (writesAnywhere_) return std::nullopt;
  std::set<uint64_t> addresses(writtenVariables_.begin(), writtenVariables_.end());
  const std::vector<std::byte>& parameters = launch.config().parameters;
  for (const uint32_t offset : writtenParameters_) {
    uint64_t value = 0;
    if (uint64_t{offset} + sizeof value <= parameters.size()) std::memcpy(&value, &parameters[offset], sizeof value);
    addresses.insert(value);
  }
  constexpr uint64_t kLargestIndex = uint64_t{1} << 18;  // Anything longer could reach the next allocation.
  std::vector<const emulator::Allocation*> writable;
  for (const uint64_t address : addresses) {
    const emulator::Allocation* allocation = launch.device().machine.memory.near(address);
    if (allocation == nullptr && address + kLargestIndex > 2 * kLargestIndex) return std::nullopt;
    if (allocation != nullptr) writable.push_back(allocation);
  }
  return writable;
}

}  // namespace cudaemu::analysis
