#pragma once

#include <kissfft.hh>
#include <span>

#include "ocelot_like/libraries/common/element.h"

// Transforms of one length and direction, in n log n time. One thread may use each at a time, and its input and output
// must not overlap.

namespace cudaemu::cufft {

using libraries::Number;

class Fft {
 public:
  Fft(size_t length, bool isInverse);
  void operator()(const Number* input, Number* output);

 private:
  kissfft<double> kiss_;
  // KISS FFT is quadratic in a prime factor. For a large one, Bluestein's algorithm makes the transform a convolution
  // of a longer, smooth length. These are empty otherwise.
  std::vector<Number> chirp_, filter_, signal_, spectrum_;
};

/// From n real numbers to the first n / 2 + 1 of their spectrum, or back. An even number of them is transformed as half
/// as many complex ones.
class RealFft {
 public:
  RealFft(size_t length, bool isInverse);
  void forward(const double* input, Number* output);
  void inverse(const Number* input, double* output);

 private:
  size_t length_;
  Fft complex_;
  std::vector<Number> twiddles_, before_, after_;
};

}  // namespace cudaemu::cufft
