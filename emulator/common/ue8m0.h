#pragma once

#include <bit>
#include <cstdint>

// A ue8m0 is a power of two from 2^-127 on (PTX ISA 5.2.3). It has no sign, and its last code is NaN.

namespace cudaemu::emulator {

/// Reads the low byte of `code`.
constexpr float widenUe8m0(uint32_t code) {
  code &= 0xff;
  return std::bit_cast<float>(code == 255 ? 0x7fffffff : code == 0 ? 0x400000 : code << 23);
}

/// Of the value's magnitude, rounded up or else toward zero.
constexpr uint32_t narrowToUe8m0(float value, bool roundsUp, bool saturates) {
  const uint32_t size = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  const uint32_t code = (size + (roundsUp && size > 0x400000 ? 0x7fffff : 0)) >> 23;
  return size > 0x7f800000 ? 255 : saturates && code == 255 ? 254 : code;
}

}  // namespace cudaemu::emulator
