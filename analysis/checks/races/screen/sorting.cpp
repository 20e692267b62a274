#include "analysis/checks/races/screen/sorting.h"

#include "ptx/passes/liveness.h"

namespace cudaemu::analysis {
namespace {

using ptx::Instruction;
using ptx::Operand;

/// Finds the stores whose value is always the same integer.
class Constants {
 public:
  explicit Constants(const ptx::Function& code) : code_(code), writers_(code.registerTypes.size()) {
    std::vector<ptx::RegisterId> results;
    for (const Instruction& instruction : code.instructions) {
      results.clear();
      instruction.collectDefinitions(results);
      for (const ptx::RegisterId id : results) writers_[id] = {&instruction, writers_[id].second + 1};
    }
  }

  std::optional<int64_t> storedBy(const Instruction& store) {
    if (store.opcode() != ptx::Opcode::St || !Reaching(store).global) return std::nullopt;
    const Operand& value = store.operands[1];
    if (value.is(Operand::Kind::Integer)) return value.value;
    if (!value.is(Operand::Kind::Register) || writers_[value.index].second != 1) return std::nullopt;
    const Instruction& writer = *writers_[value.index].first;
    if (writer.opcode() != ptx::Opcode::Mov || writer.operands[0] != value ||
        !writer.operands[1].is(Operand::Kind::Integer))
      return std::nullopt;
    if (!std::exchange(knowsUnset_, true)) unset_ = ptx::Liveness(code_, ptx::ControlFlowGraph(code_)).liveIn(0);
    return std::ranges::binary_search(unset_, value.index) ? std::nullopt : std::optional(writer.operands[1].value);
  }

 private:
  const ptx::Function& code_;
  std::vector<std::pair<const Instruction*, unsigned>> writers_;  ///< By register: the last, and how many there are.
  std::vector<ptx::RegisterId> unset_;                            ///< Those that may be read before they are written.
  bool knowsUnset_ = false;
};

/// By register: whether its value may come from memory, other than parameters and constants.
std::vector<bool> findLoaded(const ptx::Function& code) {
  std::vector<bool> isLoaded(code.registerTypes.size());
  std::vector<ptx::RegisterId> registers;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Instruction& instruction : code.instructions) {
      const ptx::Space space = instruction.mnemonic->space();
      registers.clear();
      instruction.collectUses(registers);
      if ((!instruction.hasEffect(ptx::kReads) || space == ptx::Space::Param || space == ptx::Space::Const) &&
          std::ranges::none_of(registers, [&](ptx::RegisterId id) { return isLoaded[id]; }))
        continue;
      registers.clear();
      instruction.collectDefinitions(registers);
      for (const ptx::RegisterId id : registers) {
        changed |= !isLoaded[id];
        isLoaded[id] = true;
      }
    }
  }
  return isLoaded;
}

bool callsRoutine(const emulator::Kernel& kernel, const Instruction& call) {
  const Operand* callee = emulator::calleeOf(call);
  return callee != nullptr && callee->is(Operand::Kind::Function) &&
         kernel.routineOf(kernel.image().definitionOf(callee->index)) != ptx::kNone;
}

}  // namespace

Sorting::Sorting(const emulator::Kernel& kernel, const KernelNotes& notes)
    : restsAtBarriers_(!notes.facts.ordersWarps() && !notes.facts.hasTensorMemory) {
  for (const emulator::Routine& routine : kernel.routines()) {
    Constants constants(routine.code);
    std::map<std::tuple<uint32_t, const ptx::Mnemonic*, Purpose>, uint32_t> firsts;
    for (const Instruction& instruction : routine.code.instructions) {
      const auto site = static_cast<uint32_t>(sorts_.size());
      const Traits traits = notes.traits[site];
      sorts_.push_back(classify(instruction, traits, constants.storedBy(instruction)));
      if (traits.isStrong && Reaching(instruction).global) strongSorts_.insert(sorts_.back().byte());
      mayCallBuiltin_ |= instruction.opcode() == ptx::Opcode::Call && !callsRoutine(kernel, instruction);
      hasClusterBarrier_ |= instruction.opcode() == ptx::Opcode::BarrierClusterArrive;
      ignoresSchedule_ &= !traits.isStrong && instruction.opcode() != ptx::Opcode::Activemask;
      restsAtBarriers_ &= traits.proxy == ptx::Proxy::Generic || traits.proxy == ptx::Proxy::NonCoherent;
      const std::tuple looks(instruction.location, instruction.mnemonic.get(), traits.purpose);
      // An instruction with line 0 is shown at the line before it.
      const bool hasLine = instruction.location == ptx::kNone || routine.code.locations[instruction.location].line != 0;
      firstAlike_.push_back(hasLine && instruction.hasEffect(ptx::kReads | ptx::kWrites)
                                ? firsts.try_emplace(looks, site).first->second
                                : site);
    }
  }
  const ptx::Function& code = kernel.entry().code;
  const std::vector<bool> isLoaded = findLoaded(code);
  const auto comesFromData = [&](const Operand& operand) {
    return operand.is(Operand::Kind::Address) && operand.elements[0].is(Operand::Kind::Register) &&
           isLoaded[operand.elements[0].index];
  };
  for (uint32_t site = 0; site < code.instructions.size(); ++site) {
    const Instruction& instruction = code.instructions[site];
    hasHarmlessLookUps_ |= notes.facts.isHarmlessInShared[site] &&
                           instruction.mnemonic->space() == ptx::Space::Shared &&
                           std::ranges::any_of(instruction.operands, comesFromData);
  }
}

Sort Sorting::classify(const Instruction& instruction, Traits traits, std::optional<int64_t> stored) {
  using enum Sort::Kind;
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const bool isApart =
      traits.proxy != ptx::Proxy::Generic || ptx::factsOf(mnemonic.opcode).family == ptx::Family::Async;
  if (traits.isStrong && (isApart || traits.isInUpdate)) return Sort{Unfit};
  if (isApart) return Sort{Apart};
  const unsigned size = mnemonic.types.empty() ? 0 : ptx::bytesOf(mnemonic.types[0]);
  // A narrower scope counts for nothing here.
  if (traits.isStrong && mnemonic.semantics.scope >= ptx::Scope::Gpu)
    return Sort{mnemonic.semantics.scope == ptx::Scope::Gpu ? Device : System, static_cast<uint8_t>(size)};
  if (traits.isStrong || !stored) return Sort{Weak};
  const auto number = static_cast<size_t>(std::ranges::find(constants_, std::pair(*stored, size)) - constants_.begin());
  if (number == Sort::kDetails) return Sort{Weak};
  if (number == constants_.size()) constants_.emplace_back(*stored, size);
  return Sort{Constant, static_cast<uint8_t>(number)};
}

}  // namespace cudaemu::analysis
