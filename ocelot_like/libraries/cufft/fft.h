#pragma once

#include <kissfft.hh>
#include <span>

#include "ocelot_like/libraries/common/element.h"

namespace cudaemu::cufft {

using libraries::Number;

/// The forward transform of one length, in n log n time. One thread may use it at a time.
class Fft {
 public:
  explicit Fft(size_t length);
  /// The two must not overlap.
  void operator()(std::span<const Number> input, Number* output);

 private:
  kissfft<double> kiss_;
  // KISS FFT is quadratic in a prime factor. For a large one, Bluestein's algorithm makes the transform a convolution
  // of a longer, smooth length. These are empty otherwise.
  std::vector<Number> chirp_, filter_, signal_, spectrum_;
};

}  // namespace cudaemu::cufft
