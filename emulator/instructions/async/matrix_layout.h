#pragma once

#include "emulator/instructions/async/tensor_map.h"
#include "emulator/memory/windows.h"

namespace cudaemu::emulator {

/// What a matrix descriptor says of a matrix in shared memory (PTX ISA 9.7.15.5.1.2 and 9.7.16.3.3).
///
/// The matrix is made of *lines* of 16-byte units. A line runs along K, or if the matrix is transposed, along M or N.
class MatrixLayout {
 public:
  /// The two instructions differ in their descriptors' top bits. `wgmma` ignores the last of those.
  static MatrixLayout ofWgmma(uint64_t descriptor, bool isTransposed) {
    return ofTcgen05(descriptor & ~(uint64_t{1} << 61), isTransposed);
  }
  static MatrixLayout ofTcgen05(uint64_t descriptor, bool isTransposed) { return {descriptor, isTransposed}; }

  bool isTransposed() const { return isTransposed_; }

  uint32_t addressOf(unsigned line, unsigned unit) const {
    const unsigned period = hasWideAtoms_ ? 4 : 8;
    const unsigned group = line / period;
    const uint32_t offset = swizzle_ != 0
                                ? unit % (1U << swizzle_) * 16 + (unit >> swizzle_) * leading_ + group * stride_
                            : isTransposed_ ? unit * stride_ + group * leading_
                                            : group * stride_ + unit * leading_;
    const uint32_t plain = start_ + offset + (line % period << (4 + swizzle_)) - phase_;
    return (swizzled(plain, hasWideAtoms_ ? kWideAtoms : swizzle_) + phase_) % kSharedLimit;
  }

 private:
  MatrixLayout(uint64_t descriptor, bool isTransposed)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        hasWideAtoms_(descriptor >> 61 == 1),
        swizzle_(hasWideAtoms_ ? 3 : (4 - static_cast<unsigned>(descriptor >> 62)) % 4),
        phase_(static_cast<uint32_t>(descriptor >> 49 & 7) << 7),
        isTransposed_(isTransposed) {}

  static uint32_t field(uint64_t descriptor, unsigned position) {
    return static_cast<uint32_t>(descriptor >> position & 0x3fff) << 4;
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  bool hasWideAtoms_;
  unsigned swizzle_;
  uint32_t phase_;
  bool isTransposed_;
};

}  // namespace cudaemu::emulator
