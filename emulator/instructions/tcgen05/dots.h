#pragma once

#include "emulator/common/lanes.h"
#include "emulator/common/narrow_floats.h"
#include "ptx/isa/types.h"

// Dot products as Blackwell's tensor cores make them, for 32 rows at a time. `dot_products.cpp` has the arithmetic.

namespace cudaemu::emulator {

/// An element of A or B, times its scale if it has one.
struct Factor {
  // Exponents that no sum with another lifts among those of numbers.
  static constexpr int16_t kOfZero = -2000;
  static constexpr int16_t kOfAbsent = -2001;  ///< A sparse A has no element there, so not even a NaN in B counts.

  /// From the bits of an element. A tf32 is a whole word.
  static Factor of(ptx::Type type, uint32_t code);
  /// In a sum by groups only the scales' exponents count.
  Factor scaledBy(Factor scale, bool isGrouped) const {
    const bool isZero = exponent <= kOfZero || scale.exponent <= kOfZero;
    const auto sum = static_cast<int16_t>(isGrouped ? scale.exponent : exponent + scale.exponent);
    return exponent == kOfAbsent ? *this : Factor{value * scale.value, isZero && !isGrouped ? kOfZero : sum};
  }

  double value = 0;
  int16_t exponent = kOfAbsent;  ///< A denormal has that of the least normal number.
};

inline constexpr unsigned kDeepestDot = 128;

struct DotRows {
  void set(unsigned row, unsigned k, Factor factor) {
    values[k][row] = factor.value;
    exponents[k][row] = factor.exponent;
    isFinite &= std::isfinite(factor.value);
  }

  alignas(64) std::array<PerLane<double>, kDeepestDot> values;
  alignas(64) std::array<PerLane<int16_t>, kDeepestDot> exponents;
  bool isFinite = true;
};

struct DotRule {
  ptx::Type sum = ptx::Type::F32;  ///< Or f16, in the low half of a word, or s32.
  unsigned depth = 0;
  unsigned group = 1;  ///< So many products are added exactly, and then count as one term.
  bool saturates = false;
  bool accumulates = true;
  int scaleDown = 0;  ///< The accumulators are first divided by two so many times.
};

/// Multiplies each of `count` equal blocks of a row or column by its scale. `codes` has a byte for each.
void applyScales(const DotRule& rule, Factor* factors, ptx::Type type, unsigned count, uint32_t codes);

/// Adds to each row's accumulator its product with a column of B. Each SIMD build has one of these.
using AddDots = void (*)(const DotRule& rule, const DotRows& rows, const Factor* column, uint32_t* accumulators);

}  // namespace cudaemu::emulator
