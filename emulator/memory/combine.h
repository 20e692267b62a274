#pragma once

#include <cstddef>
#include <cstdint>

#include "ptx/isa/types.h"

// What atomics and reductions of every kind do to memory (PTX ISA 9.7.13).

namespace cudaemu::emulator {

/// How one element changes.
struct Combination {
  enum class Operator : uint8_t { Add, And, Or, Xor, Exch, Cas, Inc, Dec, Min, Max };

  /// Whether PTX has this operator for this type. 128 bits are apart; see `exchangeQuad`.
  static bool exists(Operator how, ptx::Type type);

  Combination(Operator operation, ptx::Type element)
      : how(operation),
        type(element),
        size(static_cast<uint8_t>(ptx::bytesOf(element))),
        isFloat(ptx::isFloat(element)),
        isSigned(ptx::isSigned(element)) {}

  /// Updates `cell` with the sources `b` and `c`, and returns its old value. Only global memory is seen by other
  /// workers, and needs the CPU's atomics.
  uint64_t apply(std::byte* cell, uint64_t b, uint64_t c, bool isGlobal) const;

  Operator how;
  ptx::Type type;
  uint8_t size;
  bool isFloat;
  bool isSigned;
};

/// `atom.add.f32`, for which an H100 flushes denormals in global memory only.
inline float addAtomically(float a, float b, bool isGlobal) {
  const auto flushed = [isGlobal](float x) { return isGlobal && __builtin_fabsf(x) < 0x1p-126F ? x * 0 : x; };
  const float sum = flushed(flushed(a) + flushed(b));
  return __builtin_isnan(sum) != 0 ? __builtin_bit_cast(float, 0x7fffffffU) : sum;
}

}  // namespace cudaemu::emulator
