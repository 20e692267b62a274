#include "analysis/checks/floats/values.h"

#include <cstring>

namespace cudaemu::analysis {

void OperandValues::read(const emulator::WarpView& warp, const ptx::Operand& operand) {
  const emulator::DecodedRoutine& routine = *warp.frame().routine;
  if (!operand.is(ptx::Operand::Kind::Register)) {
    bits = operand.is(ptx::Operand::Kind::Float32) ? 32 : 64;
    const auto value = operand.isImmediate() ? static_cast<uint64_t>(operand.value) : 0;
    return bits == 32 ? narrow.fill(static_cast<uint32_t>(value)) : wide.fill(value);
  }
  bits = std::min(ptx::bitsOf(routine.routine->code.registerTypes[operand.index]), 64U);
  const emulator::Slot slot = routine.slots[operand.index];
  if (bits == 1) {
    for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane)
      narrow[lane] = static_cast<uint32_t>(valueIn(warp, operand, lane));
  } else if (bits == 64) {
    std::memcpy(wide.data(), warp.lanes<uint64_t>(slot), sizeof wide);
  } else {
    std::memcpy(narrow.data(), warp.lanes<uint32_t>(slot), sizeof narrow);
  }
}

emulator::Mask OperandValues::zeros() const {
  emulator::Mask lanes = 0;
  for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane)
    lanes |= (*this)[lane] << (65 - bits) == 0 ? emulator::laneBit(lane) : 0;
  return lanes;
}

double OperandValues::largestFinite(FloatFormat format, emulator::Mask lanes) const {
  std::array<uint32_t, emulator::kWarpSize> words = narrow;
  for (unsigned lane = 0; bits == 64 && lane < emulator::kWarpSize; ++lane)
    words[lane] = static_cast<uint32_t>(wide[lane] >> 32);
  for (const unsigned lane : emulator::LanesOf{~lanes}) words[lane] = 0;
  return FloatFields(format, std::min(bits, 32U)).largestFinite(words);
}

}  // namespace cudaemu::analysis
