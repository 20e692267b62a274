#pragma once

#include <xmmintrin.h>

#include "emulator/float_mode.h"

namespace cudaemu::emulator {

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
