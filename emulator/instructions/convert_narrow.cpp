// Conversions to and from the floats that are narrower than f32 (PTX ISA 9.7.9). They all pass through f32.

#include "emulator/common/ue8m0.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Type;

template <NarrowFormat Format>
void emitNearest(Decoder& d, Slot result, std::span<const Slot> parts) {
  if (parts.size() == 1) return emitLanewise(d, result, [](float a) { return Format.narrow(a); }, parts[0]);
  emitLanewise(
      d, result, [](float a, float b) { return Format.narrow(a) | Format.narrow(b) << 16; }, parts[0], parts[1]);
}

/// `.rna` adds half a unit and cuts, whatever the value is. So does an H100.
void decodeTiesAway(Decoder& d) {
  define(d, [retreat = d.take("satfinite") ? 0x2000U : 0](uint32_t a) {
    const auto isFinite = [](uint32_t bits) { return (bits & 0x7f800000) != 0x7f800000; };
    const uint32_t rounded = (isFinite(a) ? a + 0x1000 : a) & ~0x1fffU;
    return isFinite(rounded) ? rounded : rounded - retreat;
  });
}

/// The elements of the source as f32, the lowest first. An inexact one is rounded to odd.
std::vector<Slot> sourceParts(Decoder& d, NarrowFormat format, Type from, unsigned count) {
  if (!ptx::isFloat(from)) return {integerToOddFloat(d, from)};
  if (from == Type::F64) {
    const auto toOdd = [](double a) { return roundToOdd(static_cast<float>(a), a - static_cast<float>(a)); };
    return {step(d, toOdd, sourceAs<double>(d, 1))};
  }
  const bool flushes = d.take("ftz") && format != kF16;  // An H100 ignores it on the way to f16.
  std::vector<Slot> parts;
  for (unsigned n = 0; n < count; ++n) {
    parts.push_back(from == Type::F32 ? floatSource<float>(d, count - n, flushes)
                                      : widenPart(d, formatOf(from), d.source(d.operand(1), from), n));
  }
  return parts;
}

/// From f64, a NaN keeps its sign and leading payload bits.
void keepPayload(Decoder& d, NarrowFormat format, Slot result) {
  const auto meaning = [format](uint32_t code, double a) {
    const auto upper = static_cast<uint32_t>(toBits(quiet(a)) >> 32);
    const uint32_t payload = (upper & 0xfffff) >> (20 - format.fractionBits);
    return isNan(a) ? (upper >> 16 & 0x8000) | format.infinity() | payload : code;
  };
  emitLanewise(d, result, meaning, result, sourceAs<double>(d, 1));
}

void decodeToScales(Decoder& d, Type from) {
  const std::vector<Slot> parts = sourceParts(d, kBf16, from, 2);
  const auto scaleOf = [roundsUp = d.requireOneOf({"rz", "rp"}) == 1, saturates = d.take("satfinite")](float a) {
    return narrowToUe8m0(a, roundsUp, saturates);
  };
  emitLanewise(
      d, d.destination(d.operand(0), Type::UE8M0x2),
      [scaleOf](float low, float high) { return scaleOf(low) | scaleOf(high) << 8; }, parts[0], parts[1]);
}

void decodeFromScales(Decoder& d) {
  d.take("rn");
  define(d, [](uint32_t a) { return toBits(widenUe8m0(a)) >> 16 | (toBits(widenUe8m0(a >> 8)) & 0xffff0000); });
}

/// `.rs` adds random bits to those that it drops, and rounds away from zero if that carries.
void decodeStochastic(Decoder& d, NarrowFormat format) {
  const auto narrow = [format, saturates = d.take("satfinite")](float a, uint32_t random) {
    const uint32_t dropped = 23 - format.fractionBits;
    const uint32_t down = format.narrow(a, Rounding::Zero, saturates);
    const uint32_t exponent = std::max(toBits(a) >> 23 & 0xff, format.leastExponent());
    const double rest = std::ldexp(std::abs(double{a} - format.widen(down)), 150 - static_cast<int>(exponent));
    const bool carries = rest + (random & ((1U << dropped) - 1)) >= 1U << dropped;
    return down + (carries && !(saturates && (down & format.nan()) + 1 == format.infinity()) ? 1 : 0);
  };
  const Slot result = destinationAs<uint32_t>(d);
  emitLanewise(
      d, result,
      [narrow](float a, float b, uint32_t random) { return narrow(a, random >> 16) << 16 | narrow(b, random); },
      sourceAs<float>(d, 1), sourceAs<float>(d, 2), sourceAs<uint32_t>(d, 3));
  clampNarrowResult(d, format, result);
}

}  // namespace

Slot widenPart(Decoder& d, NarrowFormat format, Slot packed, unsigned part) {
  const Slot result = d.temporary(Width::Word);
  const uint32_t shift = part * format.pitch();
  if (format == kF16) {
    emitLanewise(d, result, [shift](uint32_t a) { return kF16.widen(a >> shift); }, packed);
  } else if (format == kBf16) {
    emitLanewise(d, result, [shift](uint32_t a) { return kBf16.widen(a >> shift); }, packed);
  } else if (format == kE4m3) {
    emitLanewise(d, result, [shift](uint32_t a) { return kE4m3.widen(a >> shift); }, packed);
  } else if (format == kE5m2) {
    emitLanewise(d, result, [shift](uint32_t a) { return kE5m2.widen(a >> shift); }, packed);
  } else {
    emitLanewise(d, result, [format, shift](uint32_t a) { return format.widen(a >> shift); }, packed);
  }
  return result;
}

void emitNarrowing(Decoder& d, NarrowFormat format, Slot result, std::span<const Slot> parts, Rounding rounding,
                   bool saturates) {
  if (rounding == Rounding::Nearest && !saturates && format.bits() == 16)
    return (format == kF16 ? emitNearest<kF16> : emitNearest<kBf16>)(d, result, parts);
  const auto append = [format, rounding, saturates](uint32_t higher, float a) {
    return higher << format.pitch() | format.narrow(a, rounding, saturates);
  };
  Slot higher = d.constant(0, Width::Word);
  for (size_t n = parts.size(); n-- > 0; higher = result) emitLanewise(d, result, append, higher, parts[n]);
}

void convertToNarrow(Decoder& d, Type to, Type from) {
  if (to == Type::TF32 && d.take("rna")) return decodeTiesAway(d);
  if (to == Type::UE8M0x2) return decodeToScales(d, from);
  if (to == Type::BF16x2 && from == Type::UE8M0x2) return decodeFromScales(d);
  const NarrowFormat format = formatOf(to);
  const unsigned count = ptx::bitsOf(to) / format.pitch();
  if (count == 2 && format.bits() == 16 && d.take("rs")) return decodeStochastic(d, format);
  if (d.take("scaled::n2::ue8m0")) Decoder::unsupported("its scale is not modelled");
  if (d.operandCount() != (from == Type::F32 ? count + 1 : 2)) Decoder::unsupported("it has too many operands");
  std::vector<Slot> parts = sourceParts(d, format, from, count);
  if (const auto integral = takeIntegralRounding(d)) parts[0] = roundToIntegral(d, *integral, parts[0]);
  const Slot result = d.destination(d.operand(0), to);
  emitNarrowing(d, format, result, parts, takeRounding(d).value_or(Rounding::Nearest), d.take("satfinite"));
  if (from == Type::F64) keepPayload(d, format, result);
  clampNarrowResult(d, format, result);
  if (to == Type::TF32) emitLanewise(d, result, [](uint32_t a) { return a << 13; }, result);
}

}  // namespace cudaemu::emulator
