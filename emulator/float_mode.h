#pragma once

#include <cstdint>

namespace cudaemu::emulator {

/// In the order of x86's rounding control.
enum class Rounding : uint8_t { Nearest, Down, Up, Zero };

/// How the CPU's arithmetic must be set to give an instruction's result. Workers run in the default mode.
struct FloatMode {
  Rounding rounding = Rounding::Nearest;
  /// x86 flushes a result that is tiny after rounding with an unbounded exponent, exactly as an H100's `.ftz` does.
  bool flushes = false;

  /// The value for MXCSR, with every exception masked.
  constexpr uint32_t control() const { return 0x1f80 | static_cast<uint32_t>(rounding) << 13 | (flushes ? 0x8040 : 0); }
  bool operator==(const FloatMode&) const = default;
};

}  // namespace cudaemu::emulator
