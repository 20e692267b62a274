#pragma once

#include <xmmintrin.h>

#include "emulator/common/rounding.h"

namespace cudaemu::emulator {

/// How the CPU's arithmetic must be set to give an instruction's result. Workers run in the default mode.
struct FloatMode {
  Rounding rounding = Rounding::Nearest;
  /// x86 flushes a result that is tiny after rounding with an unbounded exponent, exactly as an H100's `.ftz` does.
  bool flushes = false;

  /// The value for MXCSR, with every exception masked. `Rounding` is in the order of its rounding control.
  constexpr uint32_t control() const { return 0x1f80 | static_cast<uint32_t>(rounding) << 13 | (flushes ? 0x8040 : 0); }
  bool operator==(const FloatMode&) const = default;
};

/// `control` comes from `FloatMode::control`. The CPU's flags stay.
inline void setFloatMode(uint32_t control) { _mm_setcsr(control | (_mm_getcsr() & _MM_EXCEPT_MASK)); }

// The flags that the CPU raises when it makes a NaN or an infinity.
inline constexpr uint32_t kOverflowFlag = _MM_EXCEPT_OVERFLOW;
inline constexpr uint32_t kZeroDivisorFlag = _MM_EXCEPT_DIV_ZERO;
inline constexpr uint32_t kFloatFlags = kOverflowFlag | kZeroDivisorFlag | _MM_EXCEPT_INVALID;

inline uint32_t floatFlags() { return _mm_getcsr() & kFloatFlags; }
inline void setFloatFlags(uint32_t flags) {
  if (floatFlags() != flags) _mm_setcsr((_mm_getcsr() & ~kFloatFlags) | flags);
}

/// Our arithmetic needs the default mode, and the caller's mode and flags must come back as they were.
class DefaultFloatMode {
 public:
  DefaultFloatMode() { _mm_setcsr(FloatMode{}.control()); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
};

}  // namespace cudaemu::emulator
