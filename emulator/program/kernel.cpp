#include "emulator/program/kernel.h"

#include <algorithm>
#include <set>

#include "emulator/memory/allocation.h"
#include "emulator/program/call_bytes.h"
#include "emulator/program/image.h"
#include "ptx/passes/fuse_multiply_add.h"
#include "ptx/passes/keep_cta_ranks.h"
#include "ptx/passes/lay_out_blocks.h"
#include "ptx/passes/pass_in_parameters.h"
#include "ptx/passes/separate_results.h"
#include "ptx/passes/split_composites.h"
#include "ptx/passes/tag_narrow_atomics.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Space;

void collect(const std::vector<ptx::Operand>& operands, Kind kind, std::set<uint32_t>& indices) {
  for (const ptx::Operand& operand : operands) {
    if (operand.is(kind)) indices.insert(operand.index);
    collect(operand.elements, kind, indices);
  }
}

std::set<uint32_t> variablesUsed(const ptx::Function& function, Kind kind) {
  std::set<uint32_t> indices;
  for (const ptx::Instruction& instruction : function.instructions) collect(instruction.operands, kind, indices);
  return indices;
}

}  // namespace

const ptx::Operand* calleeOf(const ptx::Instruction& call) {
  const size_t position = call.hasDestination() ? 1 : 0;
  return position < call.operands.size() ? &call.operands[position] : nullptr;
}

bool Routine::livesInFrame(uint32_t variable) const {
  const Space space = code.variables[variable].space;
  return space == Space::Local || (space == Space::Param && !isKernelParameter(variable));
}

Kernel::Kernel(Image& image, uint32_t index) : image_(image) {
  reach(index);
  for (size_t n = 0; n < routines_.size(); ++n) {  // NOLINT(modernize-loop-convert): the list grows.
    for (const ptx::Instruction& instruction : routines_[n].code.instructions) {
      const ptx::Operand* callee = instruction.opcode() == ptx::Opcode::Call ? calleeOf(instruction) : nullptr;
      if (callee == nullptr) continue;
      if (callee->is(Kind::Function)) {
        reach(image.definitionOf(callee->index));
      } else {
        for (const uint32_t candidate : image.addressTakenFunctions()) reach(candidate);
      }
    }
  }
  layOutShared();
  layOutParameters();
  for (Routine& routine : routines_) {
    layOutFrame(routine);
    if (routine.addressableBytes() != 0 && routine.frameBytes <= kMaxFrameBytes)
      localArrays_.add(routine, image.localArraysOf(routine.index));
  }
}

Kernel::~Kernel() = default;

void Kernel::reach(uint32_t index) {
  const ptx::Function& function = image_.module().functions[index];
  if (!function.hasBody || (function.isKernel && !routines_.empty()) ||
      !routineOf_.try_emplace(index, routines_.size()).second)
    return;
  Routine& routine = routines_.emplace_back(Routine{index, function});
  ptx::layOutBlocks(routine.code);
  ptx::passInParameters(routine.code, image_.module());
  ptx::separateResults(routine.code);
  ptx::splitComposites(routine.code);
  ptx::tagNarrowAtomics(routine.code);
  ptx::keepCtaRanks(routine.code);
  routine.addresses.resize(routine.code.variables.size());
  if (image_.fusesMultiplyAdd()) ptx::fuseMultiplyAdd(routine.code);
}

uint32_t Kernel::routineOf(uint32_t index) const {
  const auto found = routineOf_.find(index);
  return found == routineOf_.end() ? ptx::kNone : found->second;
}

void Kernel::layOutShared() {
  std::vector<const ptx::Variable*> variables;
  std::set<uint32_t> globals;
  bool usesReserved = false;
  for (const Routine& routine : routines_) {
    const std::set<uint32_t> specials = variablesUsed(routine.code, Kind::Special);
    usesReserved |= specials.contains(static_cast<uint32_t>(ptx::SpecialKind::ReservedSmemOffset)) ||
                    specials.contains(static_cast<uint32_t>(ptx::SpecialKind::ReservedSmemOffsetBegin));
    globals.merge(variablesUsed(routine.code, Kind::Global));
    for (const uint32_t index : variablesUsed(routine.code, Kind::Local))
      variables.push_back(&routine.code.variables[index]);
  }
  for (const uint32_t index : globals) variables.push_back(&image_.module().variables[index]);
  std::erase_if(variables, [](const ptx::Variable* variable) { return variable->space != Space::Shared; });
  shared_ = SharedLayout(variables, usesReserved);
}

void Kernel::layOutParameters() {
  Routine& routine = routines_.front();
  for (uint32_t index = 0; index < routine.code.parameters.size() && index < routine.code.variables.size(); ++index) {
    const ptx::Variable& variable = routine.code.variables[index];
    routine.addresses[index] = roundUp(parameterBytes(), variable.alignment);
    parameters_.push_back({static_cast<uint32_t>(routine.addresses[index]),
                           static_cast<uint32_t>(std::min<uint64_t>(variable.size(), 1 << 20))});
  }
}

void Kernel::layOutFrame(Routine& routine) {
  std::set<uint32_t> pointedTo;
  for (const ptx::Instruction& instruction : routine.code.instructions) {
    for (const ptx::Operand& operand : instruction.operands) {
      if (operand.is(Kind::Local)) pointedTo.insert(operand.index);
    }
  }
  uint64_t end = 0;
  const auto place = [&](bool addressable) {
    for (uint32_t index = 0; index < routine.code.variables.size(); ++index) {
      const ptx::Variable& variable = routine.code.variables[index];
      if (!routine.livesInFrame(index) || addressable != (variable.space == Space::Local || pointedTo.contains(index)))
        continue;
      routine.frameAlignment = std::max(routine.frameAlignment, variable.alignment);
      routine.addresses[index] = roundUp(end, std::max(variable.alignment, 4U));
      // A frame past the limit overflows the stack as soon as it is entered.
      end = std::min<uint64_t>(routine.addresses[index] + variable.size(), 2 * uint64_t{kMaxFrameBytes});
    }
  };
  place(false);
  end = roundUp(end + kCallBytes, 16);
  routine.addressableBegin = static_cast<uint32_t>(end);
  place(true);
  routine.frameBytes = static_cast<uint32_t>(end);
  staticStackBytes_ += routine.addressableBytes() + kCallBytes;
}

std::optional<uint64_t> Kernel::addressOf(const Routine& routine, const ptx::Operand& variable) const {
  const auto offset = static_cast<uint64_t>(variable.value);
  const bool isLocal = variable.is(Kind::Local);
  if (isLocal && routine.isKernelParameter(variable.index)) return routine.addresses[variable.index] + offset;
  const ptx::Variable& declared = (isLocal ? routine.code.variables : image_.module().variables)[variable.index];
  if (declared.space == Space::Shared) return shared_.addressOf(declared) + offset;
  const ptx::Variable& original =
      isLocal ? image_.module().functions[routine.index].variables[variable.index] : declared;
  const Allocation* allocation = image_.allocationOf(original);
  return allocation == nullptr ? std::nullopt : std::optional(allocation->base + offset);
}

}  // namespace cudaemu::emulator
