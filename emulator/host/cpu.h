#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace cudaemu::emulator {

/// Whether this CPU can run the SIMD build of that name.
bool canRunSimd(std::string_view name);

/// The vectors of generated code.
struct VectorTarget {
  /// `hostFeatures` is LLVM's list for this CPU.
  VectorTarget(std::string_view hostFeatures, bool mayUseAvx512);

  unsigned lanes;
  std::string features;
};

struct Quad {
  uint64_t low;
  uint64_t high;
};

/// Stores `desired` atomically, but with `expected` only if the cell equals that. Returns the old value.
Quad exchangeQuad(std::byte* cell, Quad desired, const Quad* expected);

}  // namespace cudaemu::emulator
