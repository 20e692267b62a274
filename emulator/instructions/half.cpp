// f16 and bf16 arithmetic (PTX ISA 9.7.4). Both halves of a lane are always computed, so that one handler serves a
// type and its pair.

#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

/// Applies a meaning on f32 to the low halves of the sources, and to their high halves.
template <NarrowFormat Format, class Meaning, class... Sources>
uint32_t onHalves(Meaning meaning, Sources... sources) {
  return Format.narrow(meaning(Format.widen(sources)...)) | Format.narrow(meaning(Format.widen(sources >> 16)...))
                                                                << 16;
}

/// f32 has enough bits that a sum or product may be rounded twice. A fused one may not.
float fusedToOdd(float a, float b, float c) {
  const double product = double{a} * b;
  const auto nearest = static_cast<float>(product + c);
  return roundToOdd(nearest, product - nearest + c);
}

template <NarrowFormat Format>
void emitRounded(Decoder& d, Slot result, const std::array<Slot, 3>& sources, bool flushes) {
  // What rounds to less than the least normal f16 when the exponent has no lower limit.
  const float tiny = flushes ? 0x1p-14F - 0x1p-26F : 0;
  const auto flush = [tiny](float x) { return std::abs(x) < tiny ? std::copysign(0.0F, x) : x; };
  d.take("rn");
  if (d.opcode() == Opcode::Fma) {
    if (Format == kBf16) takeRounding(d);  // ptxas takes the others too, but a GPU still rounds to nearest.
    const auto fma = [flush](uint32_t a, uint32_t b, uint32_t c) {
      return onHalves<Format>([&](float x, float y, float z) { return flush(fusedToOdd(x, y, z)); }, a, b, c);
    };
    return emitLanewise(d, result, fma, sources[0], sources[1], sources[2]);
  }
  if (d.opcode() == Opcode::Mul) {
    const auto mul = [flush](uint32_t a, uint32_t b) {
      return onHalves<Format>([&](float x, float y) { return flush(x * y); }, a, b);
    };
    return emitLanewise(d, result, mul, sources[0], sources[1]);
  }
  const auto add = [flush, signs = d.opcode() == Opcode::Sub ? 0x80008000 : 0](uint32_t a, uint32_t b) {
    return onHalves<Format>([&](float x, float y) { return flush(x + y); }, a, b ^ signs);
  };
  emitLanewise(d, result, add, sources[0], sources[1]);
}

/// These work on the codes, which sort as sign and magnitude. `meaning` takes and gives one half.
template <class Meaning, class... Sources>
uint32_t onCodes(Meaning meaning, Sources... sources) {
  return meaning((sources & 0xffff)...) | meaning((sources >> 16)...) << 16;
}

void emitExtremum(Decoder& d, NarrowFormat format, Slot result, Slot first, Slot second) {
  const uint32_t flip = d.opcode() == Opcode::Max ? 0xffff : 0;
  const uint32_t nanRank = d.take("NaN") ? 0 : 0x20000;
  const uint32_t xoredSign = d.take("xorsign") && d.take("abs") ? 0x8000 : 0;
  const auto half = [=, infinity = format.infinity()](uint32_t a, uint32_t b) {
    const auto rank = [&](uint32_t x) {
      return (x & 0x7fff) > infinity ? nanRank : 1 + (x ^ (x >= 0x8000 ? 0xffff : 0x8000) ^ flip);
    };
    const uint32_t chosen = (rank(a & ~xoredSign) < rank(b & ~xoredSign) ? a : b) & ~xoredSign;
    return (chosen & 0x7fff) > infinity ? 0x7fff : chosen | ((a ^ b) & xoredSign);
  };
  emitLanewise(d, result, [half](uint32_t a, uint32_t b) { return onCodes(half, a, b); }, first, second);
}

void clearOutOfBounds(Decoder& d, Slot result, Slot first, Slot second) {
  const auto meaning = [](uint32_t sum, uint32_t a, uint32_t b) {
    const auto half = [](uint32_t z, uint32_t x, uint32_t y) {
      return (x & 0x7fff) == kOutOfBoundsNan || (y & 0x7fff) == kOutOfBoundsNan ? 0 : z;
    };
    return onCodes(half, sum, a, b);
  };
  emitLanewise(d, result, meaning, result, first, second);
}

void emitSignChange(Decoder& d, NarrowFormat format, Slot result, Slot source) {
  const uint32_t kept = d.opcode() == Opcode::Abs ? 0 : 0x8000;
  const auto half = [kept, infinity = format.infinity()](uint32_t a) {
    return (a & 0x7fff) > infinity ? 0x7fff : (a & 0x7fff) | (~a & kept);
  };
  emitLanewise(d, result, [half](uint32_t a) { return onCodes(half, a); }, source);
}

}  // namespace

NarrowFormat formatOf(ptx::Type type) {
  using enum ptx::Type;
  switch (type) {
    case F16:
    case F16x2: return kF16;
    case BF16:
    case BF16x2: return kBf16;
    case TF32: return kTf32;
    case E4M3:
    case E4M3x2: return kE4m3;
    case E5M2:
    case E5M2x2: return kE5m2;
    case E2M3x2: return kE2m3;
    case E3M2x2: return kE3m2;
    case E2M1x2: return kE2m1;
    default: Decoder::unsupported("its type is not modelled");
  }
}

Slot flushHalves(Decoder& d, NarrowFormat format, Slot halves) {
  const auto half = [format](uint32_t a) { return format.flushDenormal(a); };
  return step(d, [half](uint32_t a) { return onCodes(half, a); }, halves);
}

void clampNarrowResult(Decoder& d, NarrowFormat format, Slot result) {
  const bool saturates = d.take("sat");
  if (!saturates && !d.take("relu")) return;
  const uint32_t most = saturates ? format.one() : format.nan();
  const uint32_t fromNan = saturates ? 0 : format.nan();
  const auto element = [=](uint32_t a) {
    const uint32_t magnitude = a & format.nan();
    const uint32_t positive = (a & format.signBit()) != 0 ? 0 : magnitude < most ? magnitude : most;
    return magnitude > format.infinity() - (format.hasInfinity ? 0 : 1) ? fromNan : positive;
  };
  emitLanewise(
      d, result, [element, bits = format.pitch()](uint32_t a) { return element(a) | element(a >> bits) << bits; },
      result);
}

void decodeHalf(Decoder& d) {
  const NarrowFormat format = formatOf(d.type());
  if (format.bits() != 16 || d.operandCount() > 4) Decoder::unsupported("its type is not modelled");
  const bool isF16 = format == kF16;
  const bool flushes = isF16 && d.take("ftz");
  std::array<Slot, 3> sources;
  for (size_t n = 1; n < d.operandCount(); ++n) {
    sources[n - 1] = d.source(d.operand(n), d.type());
    if (flushes) sources[n - 1] = flushHalves(d, format, sources[n - 1]);
  }
  if (d.site().mnemonic().has("oob")) {  // It looks at the factors again, which the result may have overwritten.
    for (Slot& source : std::span(sources).first(2)) source = step(d, [](uint32_t a) { return a; }, source);
  }
  const Slot result = destinationAs<uint32_t>(d);
  switch (d.opcode()) {
    case Opcode::Abs:
    case Opcode::Neg: return emitSignChange(d, format, result, sources[0]);
    case Opcode::Min:
    case Opcode::Max: return emitExtremum(d, format, result, sources[0], sources[1]);
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Fma:
      (isF16 ? emitRounded<kF16> : emitRounded<kBf16>)(d, result, sources, flushes);
      if (d.opcode() == Opcode::Fma && d.take("oob")) clearOutOfBounds(d, result, sources[0], sources[1]);
      return clampNarrowResult(d, format, result);
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
