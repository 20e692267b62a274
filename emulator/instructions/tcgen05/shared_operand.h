#pragma once

#include "emulator/instructions/async/matrix_layout.h"
#include "emulator/instructions/tcgen05/issuer.h"

namespace cudaemu::emulator {

/// Some rows of A, or columns of B, as the bits of their elements.
struct Codes {
  void resize(unsigned lines, unsigned depthOfEach) {
    depth = depthOfEach;
    bits.resize(size_t{lines} * depth);
    doubts.clear();
  }
  uint32_t* operator[](unsigned line) { return &bits[size_t{line} * depth]; }
  /// Where an element came from, if it is not defined.
  std::optional<UndefinedOrigin> doubtAt(unsigned line, unsigned k) const {
    const auto found = doubts.find({line, k});
    return found == doubts.end() ? std::nullopt : std::optional(found->second);
  }
  /// Likewise for the first such element of a row or a column.
  std::optional<UndefinedOrigin> doubtIn(unsigned line) const {
    const auto found = doubts.lower_bound({line, 0});
    return found == doubts.end() ? std::nullopt : doubtAt(line, found->first.second);
  }

  unsigned depth = 0;
  std::vector<uint32_t> bits;
  std::map<std::pair<unsigned, unsigned>, UndefinedOrigin> doubts;
};

/// How elements lie in a unit of 16 bytes. They come first, and the rest is padding that nothing reads.
struct Packing {
  unsigned bits;
  unsigned perUnit;
};

/// From a shared memory descriptor, for elements of so many bits. Reports what the manual does not allow in it.
MatrixLayout layoutIn(const Issuer& issuer, Slot descriptor, unsigned bits, bool isTransposed);

/// Reads `count` rows or columns from a block's shared memory, through the async proxy, into `codes` from `first` on.
/// Returns whether the launch goes on.
bool readShared(const Issuer& issuer, const Block& owner, const MatrixLayout& layout, Packing packing, unsigned first,
                unsigned count, Codes& codes);

}  // namespace cudaemu::emulator
