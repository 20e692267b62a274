#include "analysis/checks/races/pointer_origins.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"

namespace cudaemu::analysis {
namespace {

using emulator::Routine;
using ptx::Instruction;
using ptx::Opcode;
using Kind = ptx::Operand::Kind;

/// Whether the instruction may put a pointer together from parts, which cannot be followed.
bool assemblesPointer(const Instruction& instruction) {
  if (instruction.opcode() == Opcode::Shl) return instruction.operands.back().value >= 32;
  return instruction.opcode() == Opcode::Bfi ||
         (instruction.opcode() == Opcode::Mov && instruction.operands.back().is(Kind::Vector));
}

/// The operands from which a pointer could pass to the result.
std::span<const ptx::Operand> unscaledSources(const Instruction& instruction) {
  const std::span operands = instruction.operands;
  if (instruction.opcode() == Opcode::Mul || instruction.opcode() == Opcode::Shl) return {};
  return instruction.opcode() == Opcode::Mad ? operands.last(1) : operands.subspan(1);
}

bool mayTouchGlobal(const Instruction& instruction) {
  const ptx::Space space = instruction.mnemonic->space();
  return instruction.hasEffect(ptx::kReads | ptx::kWrites) &&
         ptx::factsOf(instruction.opcode()).family != ptx::Family::Synchronise &&
         (space == ptx::Space::Global || space == ptx::Space::Generic || space == ptx::Space::Const);
}

}  // namespace

PointerOrigins::PointerOrigins(const emulator::Kernel& kernel) {
  std::vector<Origins> loads;
  for (const Routine& routine : kernel.routines()) trace(kernel, routine, loads);
  auto load = loads.begin();
  for (const Routine& routine : kernel.routines()) {
    for (const Instruction& instruction : routine.code.instructions) {
      const bool isConstant = instruction.opcode() == Opcode::Ld && instruction.mnemonic->space() == ptx::Space::Const;
      readsInput_.push_back(isConstant ||
                            (load->any() && !(*load)[kUnknown] && !written_[kUnknown] && (*load & written_).none()));
      if (readsInput_.back()) inputs_ |= *load;
      ++load;
    }
  }
}

PointerOrigins::Origins PointerOrigins::setOf(Origin origin) {
  const auto index = static_cast<size_t>(std::ranges::find(origins_, origin) - origins_.begin());
  if (index == origins_.size() && index != kUnknown) origins_.push_back(origin);
  return Origins().set(index);
}

PointerOrigins::Origins PointerOrigins::ofLoad(const Routine& routine, const Instruction& load) {
  if (!load.mnemonic->types.empty() && ptx::bitsOf(load.mnemonic->types[0]) < 64) return {};
  const ptx::Operand& address = load.operands.back();
  if (!address.is(Kind::Address) || address.elements.empty() || !address.elements[0].is(Kind::Local) ||
      !routine.isKernelParameter(address.elements[0].index))
    return Origins().set(kUnknown);
  Origins found;
  for (uint64_t n = 0; n < load.mnemonic->vectorSize; ++n)
    found |= setOf({true, routine.addresses[address.elements[0].index] + static_cast<uint64_t>(address.value) + 8 * n});
  return found;
}

/// Adds to `written_`, and gives each instruction an element of `loads`, which is empty unless it is an `ld`.
void PointerOrigins::trace(const emulator::Kernel& kernel, const Routine& routine, std::vector<Origins>& loads) {
  const ptx::Function& code = routine.code;
  std::vector<Origins> byRegister(code.registerTypes.size());
  const auto of = [&](const ptx::Operand& operand) -> Origins {
    if (operand.is(Kind::Register)) return byRegister[operand.index];
    if (!operand.is(Kind::Global) && (!operand.is(Kind::Local) || routine.livesInFrame(operand.index))) return {};
    return setOf({false, kernel.addressOf(routine, operand).value_or(0)});
  };
  std::vector<ptx::RegisterId> results;
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Instruction& instruction : code.instructions) {
      results.clear();
      instruction.collectDefinitions(results);
      std::erase_if(results, [&](ptx::RegisterId id) { return ptx::bitsOf(code.registerTypes[id]) < 64; });
      if (results.empty()) continue;
      Origins found;
      if (instruction.hasEffect(ptx::kReads)) {
        found = ofLoad(routine, instruction);
      } else {
        found[kUnknown] = assemblesPointer(instruction);
        for (const ptx::Operand& source : unscaledSources(instruction)) found |= of(source);
      }
      for (const ptx::RegisterId id : results) {
        changed |= (found & ~byRegister[id]).any();
        byRegister[id] |= found;
      }
    }
  }
  for (const Instruction& instruction : code.instructions) {
    Origins& load = loads.emplace_back();
    // These have several addresses, or take theirs from a descriptor.
    if (const ptx::Family family = ptx::factsOf(instruction.opcode()).family;
        (family == ptx::Family::Async || family == ptx::Family::Texture) &&
        instruction.hasEffect(ptx::kReads | ptx::kWrites)) {
      read_.set(kUnknown);
      weak_.set(kUnknown);
    }
    if (!mayTouchGlobal(instruction)) continue;
    const auto address = std::ranges::find(instruction.operands, Kind::Address, &ptx::Operand::kind);
    const bool isPlain = address != instruction.operands.end() && address->elements.size() == 1;
    const Origins origins = isPlain ? of(address->elements[0]) : Origins().set(kUnknown);
    touched_ |= origins;
    (instruction.mnemonic->semantics.ordering == ptx::Ordering::Weak ? weak_ : strong_) |= origins;
    if (instruction.hasEffect(ptx::kReads)) read_ |= origins;
    if (instruction.hasEffect(ptx::kWrites)) written_ |= origins;
    if (instruction.opcode() == Opcode::Ld) load = origins;
  }
}

PointerOrigins::Allocations PointerOrigins::resolveApart(const Origins& chosen, const Origins& others,
                                                         const emulator::Launch& launch) const {
  const Allocations own = resolve(chosen, launch);
  const Allocations theirs = resolve(others, launch);
  return own && theirs && std::ranges::find_first_of(*own, *theirs) == own->end() ? own : std::nullopt;
}

PointerOrigins::Allocations PointerOrigins::resolve(const Origins& chosen, const emulator::Launch& launch) const {
  constexpr uint64_t kLargestIndex = uint64_t{1} << 18;  // Anything longer could reach the next allocation.
  if (chosen[kUnknown]) return std::nullopt;
  const std::vector<std::byte>& parameters = launch.config().parameters;
  std::vector<const emulator::Allocation*> allocations;
  for (size_t n = 0; n < origins_.size(); ++n) {
    if (!chosen[n]) continue;
    const auto [isParameter, value] = origins_[n];
    uint64_t address = isParameter ? 0 : value;
    if (isParameter && value < parameters.size() && parameters.size() - value >= sizeof address)
      std::memcpy(&address, &parameters[value], sizeof address);
    const emulator::Allocation* allocation = launch.device().machine.memory.near(address);
    if (allocation == nullptr && address + kLargestIndex > 2 * kLargestIndex) return std::nullopt;
    if (allocation != nullptr && !allocation->firstMappings.empty()) return std::nullopt;
    if (allocation != nullptr) allocations.push_back(allocation);
  }
  return allocations;
}

}  // namespace cudaemu::analysis
