#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "emulator/common/rounding.h"

// The floats that are narrower than f32 (PTX ISA 5.2). An f32 holds any of them exactly, so arithmetic widens, computes
// and narrows. Nothing here branches on a value, so loops over lanes vectorise.

namespace cudaemu::emulator {

struct NarrowFormat {
  uint32_t exponentBits;
  uint32_t fractionBits;
  bool hasInfinity = true;  ///< Without it, only the last code is NaN.
  bool hasNan = true;       ///< Without it every code is a number, and a NaN becomes the largest.

  constexpr uint32_t bits() const { return 1 + exponentBits + fractionBits; }
  /// From one element of a packed type to the next.
  constexpr uint32_t pitch() const { return bits() == 6 ? 8 : bits(); }
  constexpr uint32_t signBit() const { return 1U << (bits() - 1); }
  constexpr uint32_t nan() const { return signBit() - 1; }
  constexpr uint32_t infinity() const {
    return hasInfinity ? nan() >> fractionBits << fractionBits : hasNan ? nan() : signBit();
  }
  constexpr uint32_t one() const { return signBit() / 2 - (1U << fractionBits); }
  /// The exponent field of the f32 that equals the least normal number.
  constexpr uint32_t leastExponent() const { return 129 - (1U << (exponentBits - 1)); }

  /// Reads the low `bits()` of `code`. A NaN keeps its sign and payload.
  constexpr float widen(uint32_t code) const {
    if (exponentBits == 8) return std::bit_cast<float>(code << (32 - bits()));
    const uint32_t magnitude = code & nan();
    const uint32_t aligned = magnitude << (23 - fractionBits);
    const uint32_t least = leastExponent() << 23;
    const auto denormal = std::bit_cast<uint32_t>(std::bit_cast<float>(aligned + least) - std::bit_cast<float>(least));
    const uint32_t finite = aligned < 1U << 23 ? denormal : aligned + least - (1U << 23);
    return std::bit_cast<float>((magnitude >= infinity() ? aligned | 0x7f800000 : finite) | (code & signBit())
                                                                                                << (32 - bits()));
  }

  /// Any NaN becomes the canonical one. With `saturates`, infinities become the largest finite number.
  constexpr uint32_t narrow(float value, Rounding rounding = Rounding::Nearest, bool saturates = false) const {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t negative = all >> 31;
    const uint32_t magnitude = all & 0x7fffffff;
    const uint32_t exponent = atLeast(magnitude >> 23, 1);
    const uint32_t scale = atLeast(exponent, leastExponent());
    const uint32_t significand = magnitude - ((exponent - 1) << 23);
    const uint32_t dropped = atMost(23 - fractionBits + scale - exponent, 30);
    const uint32_t rest = (1U << dropped) - 1;
    const uint32_t away = rounding == Rounding::Down ? negative : rounding == Rounding::Up ? negative ^ 1 : 0;
    const uint32_t nudge = rounding == Rounding::Nearest ? rest / 2 + (significand >> dropped & 1) : rest & (0 - away);
    const uint32_t rounded = ((scale - leastExponent()) << fractionBits) + ((significand + nudge) >> dropped);
    const uint32_t overflows = (rounding == Rounding::Nearest ? 1 : away) | (magnitude == 0x7f800000 ? 1 : 0);
    const uint32_t limit = infinity() - 1 + (saturates ? 0 : overflows);
    return magnitude > 0x7f800000 ? nan() : atMost(rounded, limit) | negative << (bits() - 1);
  }

  constexpr uint32_t flushDenormal(uint32_t code) const { return (code & infinity()) == 0 ? code & signBit() : code; }
  bool operator==(const NarrowFormat&) const = default;

 private:
  static constexpr uint32_t atLeast(uint32_t a, uint32_t b) { return a > b ? a : b; }
  static constexpr uint32_t atMost(uint32_t a, uint32_t b) { return a < b ? a : b; }
};

inline constexpr NarrowFormat kF16{5, 10};
inline constexpr NarrowFormat kBf16{8, 7};
inline constexpr NarrowFormat kTf32{8, 10};
inline constexpr NarrowFormat kE4m3{4, 3, false};
inline constexpr NarrowFormat kE5m2{5, 2};
inline constexpr NarrowFormat kE2m3{2, 3, false, false};
inline constexpr NarrowFormat kE3m2{3, 2, false, false};
inline constexpr NarrowFormat kE2m1{2, 1, false, false};

/// What a tensor copy fills each 16 bits outside the tensor with, if asked for NaNs, and `fma.oob` looks for.
inline constexpr uint16_t kOutOfBoundsNan = 0x7ff7;

/// Rounds `nearest + error` to odd: narrowing that once more gives what one rounding of the exact value would.
inline float roundToOdd(float nearest, double error) {
  const auto bits = std::bit_cast<uint32_t>(nearest);
  const int32_t direction = (error > 0 ? 1 : 0) - (error < 0 ? 1 : 0);
  const int32_t outward = bits >> 31 != 0 ? -direction : direction;
  return std::bit_cast<float>((bits - (outward < 0 ? 1 : 0)) | static_cast<uint32_t>(direction & 1));
}

}  // namespace cudaemu::emulator
