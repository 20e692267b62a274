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

}  // namespace

Fft::Fft(size_t length) : kiss_(isSmooth(length) ? length : convolutionLength(length), false) {
  if (isSmooth(length)) return;
  const size_t padded = convolutionLength(length);
  for (auto* buffer : {&filter_, &signal_, &spectrum_}) buffer->resize(padded);
  // k² is kept modulo 2n, so that the angle loses no bits.
  for (size_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_.push_back(std::polar(1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
    signal_[k] = signal_[(padded - k) % padded] = std::conj(chirp_[k]) / static_cast<double>(padded);
  }
  kiss_.transform(signal_.data(), filter_.data());
}

void Fft::operator()(std::span<const Number> input, Number* output) {
  if (chirp_.empty()) return kiss_.transform(input.data(), output);
  std::fill(std::ranges::transform(input, chirp_, signal_.begin(), std::multiplies()).out, signal_.end(), 0);
  kiss_.transform(signal_.data(), spectrum_.data());
  for (size_t k = 0; k < filter_.size(); ++k) signal_[k] = std::conj(spectrum_[k] * filter_[k]);
  kiss_.transform(signal_.data(), spectrum_.data());
  for (size_t k = 0; k < input.size(); ++k) output[k] = std::conj(spectrum_[k]) * chirp_[k];
}

}  // namespace cudaemu::cufft
