// A tensor core computes whole tiles, so a kernel goes on computing with the rows that it will discard, and nvcc may
// make a branch of any `?:` on the way. If nothing that such a branch decides leaves the thread's registers, it is
// followed as a selection would be: what it could have changed is undefined where its paths meet again.

#include <algorithm>

#include "emulator/execution/definedness/undefined_values.h"

namespace cudaemu::emulator {
namespace {

/// Where all paths from the guarded instruction at `begin` meet. Nothing if one may do more than compute and load.
std::optional<uint32_t> endOfDetour(const ptx::Function& code, uint32_t begin) {
  uint32_t end = begin + 1;
  for (uint32_t position = begin; position < end; ++position) {
    if (end >= code.instructions.size()) return std::nullopt;
    const ptx::Instruction& instruction = code.instructions[position];
    if (instruction.opcode() == ptx::Opcode::Bra) {
      const uint32_t target = code.labels[instruction.operands[0].index].position;
      if (target <= position) return std::nullopt;
      end = std::max(end, target);
    } else if (instruction.hasEffect(ptx::kWrites | ptx::kJumps | ptx::kSuspends) || !instruction.hasDestination()) {
      return std::nullopt;
    }
  }
  return end;
}

}  // namespace

/// Returns the lanes whose undefined guard is no use.
Mask UndefinedValues::beginDetour(const Site& site) {
  const Key guard = keyOf(site.instruction->guard);
  Mask lanes = 0;
  for (const unsigned lane : LanesOf{warp_.active & lanesOf(guard)})
    lanes |= get(guard, lane).origin.isMultiplied ? laneBit(lane) : 0;
  const uint32_t begin = positionOf(warp_, site);
  const std::optional<uint32_t> end = lanes == 0 ? std::nullopt : endOfDetour(site.routine->code, begin);
  if (!end) return 0;
  detours_.push_back({&warp_.frame(), begin, *end, lanes, get(guard, firstLane(lanes)).origin});
  return lanes;
}

void UndefinedValues::endDetours(const Site& site) {
  for (Detour& detour : detours_) {
    const Mask arrived = detour.lanes & warp_.active;
    if (arrived == 0 || detour.frame != &warp_.frame() || positionOf(warp_, site) < detour.end) continue;
    detour.lanes &= ~arrived;
    registers_.clear();
    for (uint32_t position = detour.begin; position < detour.end; ++position)
      site.routine->code.instructions[position].collectDefinitions(registers_);
    for (const ptx::RegisterId id : registers_) {
      for (const unsigned lane : LanesOf{arrived}) set(ptx::Operand::ofRegister(id), lane, {kAllBits, detour.origin});
    }
  }
  std::erase_if(detours_, [](const Detour& detour) { return detour.lanes == 0; });
}

}  // namespace cudaemu::emulator
