// Conversions to and from the floats that are narrower than f32 (PTX ISA 9.7.9). They all pass through f32.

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

}  // namespace

Slot widenPart(Decoder& d, NarrowFormat format, Slot packed, unsigned part) {
  const Slot result = d.temporary(Width::Word);
  const uint32_t shift = part * format.bits();
  if (format == kF16) {
    emitLanewise(d, result, [shift](uint32_t a) { return kF16.widen(a >> shift); }, packed);
  } else if (format == kBf16) {
    emitLanewise(d, result, [shift](uint32_t a) { return kBf16.widen(a >> shift); }, packed);
  } else if (format == kE4m3) {
    emitLanewise(d, result, [shift](uint32_t a) { return kE4m3.widen(a >> shift); }, packed);
  } else if (format == kE5m2) {
    emitLanewise(d, result, [shift](uint32_t a) { return kE5m2.widen(a >> shift); }, packed);
  } else {
    Decoder::unsupported("its type is not modelled");
  }
  return result;
}

void emitNarrowing(Decoder& d, NarrowFormat format, Slot result, std::span<const Slot> parts, Rounding rounding,
                   bool saturates) {
  if (rounding == Rounding::Nearest && !saturates && format.bits() == 16)
    return (format == kF16 ? emitNearest<kF16> : emitNearest<kBf16>)(d, result, parts);
  const auto append = [format, rounding, saturates](uint32_t higher, float a) {
    return higher << format.bits() | format.narrow(a, rounding, saturates);
  };
  Slot higher = d.constant(0, Width::Word);
  for (size_t n = parts.size(); n-- > 0; higher = result) emitLanewise(d, result, append, higher, parts[n]);
}

void convertToNarrow(Decoder& d, Type to, Type from) {
  if (to == Type::TF32 && d.take("rna")) return decodeTiesAway(d);
  const NarrowFormat format = formatOf(to);
  const unsigned count = ptx::bitsOf(to) / format.bits();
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
