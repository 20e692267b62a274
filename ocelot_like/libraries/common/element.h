#pragma once

#include <complex>
#include <cstdint>

namespace cudaemu::libraries {

using Number = std::complex<double>;

struct Element {
  /// As in BLAS, or: 'h' f16, 'b' bf16, 'H' and 'B' pairs of those, '4' e4m3, '5' e5m2, 'i' s8, 'k' complex s8, 'u' u8,
  /// 'j' s32, 'l' s64.
  char letter = 's';

  /// From a `cudaDataType`. Fails if it is none of those.
  static Element of(int dataType);
  unsigned bytes() const;
  bool isComplex() const { return letter == 'c' || letter == 'z' || letter == 'k' || letter == 'H' || letter == 'B'; }
  Element real() const { return {letter == 'c' ? 's' : letter == 'z' ? 'd' : letter}; }
  /// The type of BLAS that holds the values of both.
  Element widenedWith(Element other) const;

  Number load(const void* base, int64_t index) const;
  void store(void* base, int64_t index, Number value) const;
  bool operator==(const Element&) const = default;
};

}  // namespace cudaemu::libraries
