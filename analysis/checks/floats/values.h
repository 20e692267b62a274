#pragma once

#include "analysis/checks/floats/formats.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {

/// A register or an immediate, in all lanes.
struct OperandValues {
  void read(const emulator::WarpView& warp, const ptx::Operand& operand);
  uint64_t operator[](unsigned lane) const { return bits == 64 ? wide[lane] : narrow[lane] & ~0U >> (32 - bits); }
  /// Of an f32 or an f64: the lanes that hold +0 or -0.
  emulator::Mask zeros() const;
  /// The largest magnitude in those lanes, among the finite ones, or a little more.
  double largestFinite(FloatFormat format, emulator::Mask lanes) const;

  unsigned bits = 0;
  std::array<uint32_t, emulator::kWarpSize> narrow;
  std::array<uint64_t, emulator::kWarpSize> wide;
};

}  // namespace cudaemu::analysis
