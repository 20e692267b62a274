#include "analysis/checks/floats/formats.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "emulator/tool/floats.h"

namespace cudaemu::analysis {
namespace {

struct FloatLayout {
  unsigned bits;
  uint64_t exponent;  ///< All of these bits are set in what is not finite.
};

constexpr std::array<FloatLayout, 6> kLayouts{
    {{8, 0x7f}, {8, 0x7c}, {16, 0x7c00}, {16, 0x7f80}, {32, 0x7f800000}, {64, uint64_t{0x7ff} << 52}}};
constexpr std::array kNarrowFormats{emulator::kE4m3, emulator::kE5m2, emulator::kF16, emulator::kBf16};

double valueOfField(FloatFormat format, uint64_t field) {
  if (format == FloatFormat::F64) return std::bit_cast<double>(field);
  const auto bits = static_cast<uint32_t>(field);
  return format == FloatFormat::F32 ? std::bit_cast<float>(bits)
                                    : kNarrowFormats[static_cast<size_t>(format)].widen(bits);
}

}  // namespace

std::optional<FloatFormat> floatFormatOf(ptx::Type type) {
  using enum ptx::Type;
  switch (type) {
    case E4M3:
    case E4M3x2: return FloatFormat::E4m3;
    case E5M2:
    case E5M2x2: return FloatFormat::E5m2;
    case F16:
    case F16x2: return FloatFormat::F16;
    case BF16:
    case BF16x2: return FloatFormat::Bf16;
    case TF32:
    case F32:
    case F32x2: return FloatFormat::F32;
    case F64: return FloatFormat::F64;
    default: return std::nullopt;
  }
}

FloatFields::FloatFields(FloatFormat format, unsigned wordBits) : format_(format), wordBits_(wordBits) {
  const FloatLayout whole = kLayouts[static_cast<size_t>(format)];
  const unsigned bits = std::min(whole.bits, wordBits);
  const uint64_t exponent = whole.exponent >> (whole.bits - bits);
  const uint64_t unit = exponent & (0 - exponent);
  if (std::popcount(exponent) != std::popcount(whole.exponent)) return;  // The word cannot tell.
  for (unsigned at = 0; at < wordBits; at += bits) {
    exponents_ |= exponent << at;
    signs_ |= uint64_t{1} << (at + bits - 1);
    units_ |= unit << at;
    nanUnits_ |= std::max<uint64_t>(unit - 1, 1) << at;
  }
}

uint32_t FloatFields::carries(std::span<const uint32_t, emulator::kWarpSize> words, emulator::Mask lanes, uint64_t kept,
                              uint64_t added) {
  uint32_t all = 0;
  const auto add = [&](uint32_t word) { all |= (word & static_cast<uint32_t>(kept)) + static_cast<uint32_t>(added); };
  if (lanes == emulator::kAllLanes) {
    for (const uint32_t word : words) add(word);  // This loop vectorises.
  } else {
    for (const unsigned lane : emulator::LanesOf{lanes}) add(words[lane]);
  }
  return all;
}

emulator::Mask FloatFields::lanesNonFinite(std::span<const uint32_t, emulator::kWarpSize> words) const {
  if (!hasNonFinite(words, emulator::kAllLanes)) return 0;
  emulator::Mask lanes = 0;
  for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane)
    lanes |= hasNonFinite(words[lane]) ? emulator::laneBit(lane) : 0;
  return lanes;
}

double FloatFields::largestFinite(std::span<const uint32_t, emulator::kWarpSize> words) const {
  // The top 16 bits of each float tell enough, and any x86 finds the maximum of those in vectors.
  const FloatLayout layout = kLayouts[static_cast<size_t>(format_)];
  const unsigned below = layout.bits - 16;
  const auto infinity = static_cast<int16_t>(layout.exponent >> below);
  const uint32_t magnitudes = (below != 0 ? 0x7fff0000 : 0x7fff7fff) & ~0U >> (32 - wordBits_);
  std::array<uint32_t, emulator::kWarpSize> kept;
  for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane) kept[lane] = words[lane] & magnitudes;
  int16_t largest = 0;
  for (const int16_t top : std::bit_cast<std::array<int16_t, size_t{2} * emulator::kWarpSize>>(kept))
    largest = std::max(largest, top < infinity ? top : int16_t{0});
  return valueOfField(format_, ((static_cast<uint64_t>(largest) + 1) << below) - 1);
}

std::string FloatFields::toText(uint64_t word) const {
  const unsigned bits = kLayouts[static_cast<size_t>(format_)].bits;
  if (wordBits_ < bits) word <<= bits - wordBits_;
  double shown = valueOfField(format_, word);
  for (unsigned at = bits; at < wordBits_ && std::isfinite(shown); at += bits) {
    if (const double next = valueOfField(format_, word >> at); !(std::abs(next) <= std::abs(shown))) shown = next;
  }
  return std::isnan(shown) ? "NaN" : fmt::format("{:g}", shown);
}

}  // namespace cudaemu::analysis
