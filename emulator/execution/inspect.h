#pragma once

#include "emulator/code/register_map.h"
#include "emulator/execution/warp.h"

// A warp's registers by their PTX names, just before the running split executes an instruction that reads them.

namespace cudaemu::emulator {

/// The low 64 bits of a register or an integer in one lane. A predicate is 0 or 1, and anything else 0.
inline uint64_t valueIn(const Warp& warp, const ptx::Operand& operand, unsigned lane) {
  if (!operand.is(ptx::Operand::Kind::Register))
    return operand.isImmediate() ? static_cast<uint64_t>(operand.value) : 0;
  const DecodedRoutine& routine = *warp.frame().routine;
  const Slot slot = routine.slots[operand.index];
  const ptx::Type type = routine.routine->code.registerTypes[operand.index];
  switch (widthOf(type)) {
    case Width::Predicate: return hasLane(warp.predicate(slot), lane) != operand.negated ? 1 : 0;
    case Width::Word: return warp.lanes<uint32_t>(slot)[lane] & ~0U >> (32 - ptx::bitsOf(type));
    default: return warp.lanes<uint64_t>(slot)[lane];
  }
}

/// The active lanes that the instruction's guard lets through.
inline Mask executingLanes(const Warp& warp, const ptx::Instruction& instruction) {
  if (!instruction.isGuarded()) return warp.active;
  const Mask guard = warp.predicate(warp.frame().routine->slots[instruction.guard]);
  return warp.active & (instruction.guardNegated ? ~guard : guard);
}

inline uint32_t positionOf(const Warp& warp, const Site& site) { return site.id - warp.frame().routine->firstSite; }

}  // namespace cudaemu::emulator
