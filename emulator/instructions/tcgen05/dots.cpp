#include "emulator/instructions/tcgen05/dots.h"

#include "emulator/common/ue8m0.h"

namespace cudaemu::emulator {
namespace {

template <NarrowFormat Format>
Factor widened(uint32_t code) {
  constexpr int kLeast = static_cast<int>(Format.leastExponent()) - 127;
  const float value = Format.widen(code);
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 0xff) - 127, kLeast);
  return {value, value == 0 ? Factor::kOfZero : static_cast<int16_t>(exponent)};
}

}  // namespace

Factor Factor::of(ptx::Type type, uint32_t code) {
  using enum ptx::Type;
  switch (type) {
    case F16: return widened<kF16>(code);
    case BF16: return widened<kBf16>(code);
    case TF32: return widened<kTf32>(code >> 13);
    case E4M3: return widened<kE4m3>(code);
    case E5M2: return widened<kE5m2>(code);
    case E2M3: return widened<kE2m3>(code);
    case E3M2: return widened<kE3m2>(code);
    case E2M1: return widened<kE2m1>(code);
    case UE4M3: return widened<kE4m3>(code & 0x7f);
    case UE8M0: return {widenUe8m0(code), static_cast<int16_t>(static_cast<int>(code & 0xff) - 127)};
    case S8: return {static_cast<double>(static_cast<int8_t>(code)), 0};
    default: return {static_cast<double>(code & 0xff), 0};
  }
}

void applyScales(const DotRule& rule, Factor* factors, ptx::Type type, unsigned count, uint32_t codes) {
  for (unsigned n = 0; n < count; ++n, codes >>= 8) {
    const Factor scale = Factor::of(type, codes);
    for (unsigned k = 0; k < rule.depth / count; ++k, ++factors) *factors = factors->scaledBy(scale, rule.group != 1);
  }
}

}  // namespace cudaemu::emulator
