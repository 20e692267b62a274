#include "ocelot_like/libraries/cufft/fft.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace cudaemu::cufft {
namespace {

/// About here, a butterfly costs as much as the convolution.
constexpr size_t kLargestRadix = 43;

bool isSmooth(size_t length) {
  for (size_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

size_t convolutionLength(size_t length) {
  size_t best = SIZE_MAX;
  for (const size_t odd : {1U, 3U, 5U, 9U, 15U}) best = std::min(best, odd * std::bit_ceil(2 * length / odd + 1));
  return best;
}

Number rootOfUnity(size_t power, size_t order, bool isInverse) {
  return std::polar(1.0,
                    (isInverse ? 2 : -2) * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order));
}

}  // namespace

Fft::Fft(size_t length, bool isInverse) : kiss_(isSmooth(length) ? length : convolutionLength(length), isInverse) {
  if (isSmooth(length)) return;
  const size_t padded = convolutionLength(length);
  for (auto* buffer : {&filter_, &signal_, &spectrum_}) buffer->resize(padded);
  // k² is kept modulo 2n, so that the angle loses no bits.
  for (size_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_.push_back(rootOfUnity(square, 2 * length, isInverse));
    signal_[k] = signal_[(padded - k) % padded] = std::conj(chirp_[k]) / static_cast<double>(padded);
  }
  kiss_.transform(signal_.data(), filter_.data());
}

void Fft::operator()(const Number* input, Number* output) {
  if (chirp_.empty()) return kiss_.transform(input, output);
  std::fill(std::transform(chirp_.begin(), chirp_.end(), input, signal_.begin(), std::multiplies()), signal_.end(), 0);
  kiss_.transform(signal_.data(), spectrum_.data());
  for (size_t k = 0; k < filter_.size(); ++k) signal_[k] = std::conj(spectrum_[k] * filter_[k]);
  kiss_.transform(signal_.data(), spectrum_.data());
  for (size_t k = 0; k < chirp_.size(); ++k) output[k] = std::conj(spectrum_[k]) * chirp_[k];
}

RealFft::RealFft(size_t length, bool isInverse)
    : length_(length), complex_(length % 2 == 0 ? length / 2 : length, isInverse) {
  if (length % 2 != 0) {
    before_.resize(length);
    after_.resize(length);
    return;
  }
  if (isInverse) before_.resize(length / 2);
  for (size_t k = 0; k <= length / 4; ++k)
    twiddles_.push_back(Number(0, isInverse ? 1 : -1) * rootOfUnity(k, length, isInverse));
}

// The elements k and half - k of either spectrum are the sum and the difference of two terms, which come from those
// two elements of the other.

void RealFft::forward(const double* input, Number* output) {
  const size_t half = length_ / 2;
  if (length_ % 2 != 0) {
    std::copy_n(input, length_, before_.begin());
    complex_(before_.data(), after_.data());
    return void(std::copy_n(after_.begin(), half + 1, output));
  }
  complex_(reinterpret_cast<const Number*>(input), output);
  output[half] = output[0].real() - output[0].imag();
  output[0] = output[0].real() + output[0].imag();
  for (size_t k = 1; k <= half / 2; ++k) {
    const Number even = 0.5 * (output[k] + std::conj(output[half - k]));
    const Number odd = 0.5 * (output[k] - std::conj(output[half - k])) * twiddles_[k];
    output[k] = even + odd;
    output[half - k] = std::conj(even - odd);
  }
}

void RealFft::inverse(const Number* input, double* output) {
  const size_t half = length_ / 2;
  if (length_ % 2 != 0) {
    before_[0] = input[0].real();
    for (size_t k = 1; k <= half; ++k) before_[length_ - k] = std::conj(before_[k] = input[k]);
    complex_(before_.data(), after_.data());
    return void(std::ranges::transform(after_, output, [](Number value) { return value.real(); }));
  }
  before_[0] = {input[0].real() + input[half].real(), input[0].real() - input[half].real()};
  for (size_t k = 1; k <= half / 2; ++k) {
    const Number even = input[k] + std::conj(input[half - k]);
    const Number odd = (input[k] - std::conj(input[half - k])) * twiddles_[k];
    before_[k] = even + odd;
    before_[half - k] = std::conj(even - odd);
  }
  complex_(before_.data(), reinterpret_cast<Number*>(output));
}

}  // namespace cudaemu::cufft
