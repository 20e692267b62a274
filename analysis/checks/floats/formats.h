#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>

#include "emulator/tool/code.h"

namespace cudaemu::analysis {

enum class FloatFormat : uint8_t { E4m3, E5m2, F16, Bf16, F32, F64 };
/// Bit n stands for format n.
using FloatFormats = uint32_t;

inline FloatFormats setOf(std::optional<FloatFormat> format) {
  return format ? 1U << static_cast<unsigned>(*format) : 0;
}
/// That of the type's elements, if they are floats.
std::optional<FloatFormat> floatFormatOf(ptx::Type type);

/// Looks at the floats of one format in a word. A word that is narrower than the format holds the top of one.
class FloatFields {
 public:
  FloatFields(FloatFormat format, unsigned wordBits);

  bool hasNonFinite(uint64_t word) const { return (((word & exponents_) + units_) & signs_) != 0; }
  /// Of words of up to 32 bits.
  emulator::Mask lanesNonFinite(std::span<const uint32_t, emulator::kWarpSize> words) const;
  bool hasNonFinite(std::span<const uint32_t, emulator::kWarpSize> words, emulator::Mask lanes) const {
    return (carries(words, lanes, exponents_, units_) & signs_) != 0;
  }
  bool hasNan(std::span<const uint32_t, emulator::kWarpSize> words, emulator::Mask lanes) const {
    return (carries(words, lanes, ~signs_, nanUnits_) & signs_) != 0;
  }
  /// For formats of 16 bits or more. Beyond those, the result is rounded up.
  double largestFinite(std::span<const uint32_t, emulator::kWarpSize> words) const;
  bool hasNan(uint64_t word) const { return (((word & ~signs_) + nanUnits_) & signs_) != 0; }
  /// The first that is not finite, or else the largest.
  std::string toText(uint64_t word) const;

 private:
  static uint32_t carries(std::span<const uint32_t, emulator::kWarpSize> words, emulator::Mask lanes, uint64_t kept,
                          uint64_t added);

  FloatFormat format_;
  unsigned wordBits_;
  uint64_t exponents_ = 0;
  uint64_t signs_ = 0;
  // Each carries into the sign from a field that is high enough.
  uint64_t units_ = 0;
  uint64_t nanUnits_ = 0;
};

}  // namespace cudaemu::analysis
