// `cvt` (PTX ISA 9.7.9).

#include <algorithm>
#include <utility>

#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Type;

template <class Visit>
void withAnyInteger(Type type, Visit visit) {
  withType<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(type, visit);
}

/// The 32-bit or 64-bit type that holds the same values.
Type promoted(Type type) {
  if (ptx::bitsOf(type) >= 32) return type;
  return ptx::isSigned(type) ? Type::S32 : Type::U32;
}

template <class Visit>
void withPromoted(Type type, Visit visit) {
  withType<int32_t, uint32_t, int64_t, uint64_t>(promoted(type), visit);
}

/// Fills the lanes' upper bits, if `type` leaves any.
void emitExtension(Decoder& d, Type type, Slot to, Slot from) {
  withType<int8_t, uint8_t, int16_t, uint16_t>(type,
                                               [&]<class T>() { emitLanewise(d, to, [](T a) { return a; }, from); });
}

Slot integerSource(Decoder& d, Type type) {
  const Slot raw = d.source(d.operand(1), type);
  if (ptx::bitsOf(type) >= 32) return raw;
  const Slot extended = d.temporary(Width::Word);
  emitExtension(d, type, extended, raw);
  return extended;
}

std::pair<int64_t, uint64_t> rangeOf(Type type) {
  const uint64_t most = ~uint64_t{0} >> (64 - ptx::bitsOf(type) + (ptx::isSigned(type) ? 1 : 0));
  return {ptx::isSigned(type) ? ~static_cast<int64_t>(most) : 0, most};
}

template <class T>
Slot clampTo(Decoder& d, Type type, Slot value) {
  const auto [least, most] = rangeOf(type);
  const T low = std::is_signed_v<T> ? static_cast<T>(std::max<int64_t>(least, std::numeric_limits<T>::min())) : 0;
  const auto high = static_cast<T>(std::min<uint64_t>(most, std::numeric_limits<T>::max()));
  return step(d, [low, high](T a) { return std::clamp(a, low, high); }, value);
}

void integerToInteger(Decoder& d, Type to, Type from) {
  Slot value = integerSource(d, from);
  if (d.take("sat")) withPromoted(from, [&]<class T>() { value = clampTo<T>(d, to, value); });
  const Slot result = d.destination(d.operand(0), to);
  if (widthOf(to) == widthOf(from) && ptx::bitsOf(to) >= 32)
    return withLane(to, [&]<class T>() { emitLanewise(d, result, [](T a) { return a; }, value); });
  if (widthOf(to) == Width::Double) {
    return withType<int32_t, uint32_t>(promoted(from), [&]<class T>() {
      emitLanewise(d, result, [](T a) { return static_cast<uint64_t>(a); }, value);
    });
  }
  if (widthOf(from) == Width::Double)
    emitLanewise(d, result, [](uint64_t a) { return static_cast<uint32_t>(a); }, std::exchange(value, result));
  if (ptx::bitsOf(to) < 32) emitExtension(d, to, result, value);
}

template <class To>
void integerToFloat(Decoder& d, Type from) {
  const Slot value = integerSource(d, from);
  const Rounding rounding = takeRounding(d).value_or(Rounding::Nearest);
  d.take("ftz");  // No integer becomes a denormal.
  withPromoted(from, [&]<class From>() {
    const Slot result = destinationAs<To>(d);
    if (rounding == Rounding::Nearest) return emitLanewise(d, result, [](From a) { return static_cast<To>(a); }, value);
    // A compiler converts unsigned vectors in several steps that are right only to nearest. A long double is exact.
    const auto directed = [rounding](From a) {
      const auto nearest = static_cast<To>(a);
      const long double error = static_cast<long double>(nearest) - static_cast<long double>(a);
      const bool down = rounding == Rounding::Down || (rounding == Rounding::Zero && a > 0);
      return (down ? error > 0 : error < 0) ? std::nextafter(nearest, down ? -INFINITY : INFINITY) : nearest;
    };
    emitLanewise(d, result, directed, value);
  });
}

template <class T>
Slot roundAs(Decoder& d, Rounding rounding, Slot value) {
  switch (rounding) {
    case Rounding::Nearest: return step(d, [](T a) { return std::nearbyint(a); }, value);
    case Rounding::Down: return step(d, [](T a) { return withGpuNan(std::floor(a), a); }, value);
    case Rounding::Up: return step(d, [](T a) { return withGpuNan(std::ceil(a), a); }, value);
    default: return step(d, [](T a) { return withGpuNan(std::trunc(a), a); }, value);
  }
}

/// Cuts toward zero and saturates. An H100 turns NaN into 0, or into only the top bit if either side has 64 bits.
template <class To, class From>
To truncateToInteger(From a) {
  using Limits = std::numeric_limits<To>;
  constexpr auto kLeast = static_cast<From>(Limits::min());
  constexpr From kPastMost = static_cast<From>(uint64_t{1} << (Limits::digits - 1)) * 2;
  constexpr auto kFromNan =
      static_cast<To>(sizeof(From) == 8 || sizeof(To) == 8 ? uint64_t{1} << (8 * sizeof(To) - 1) : 0);
  const From above = a > kLeast ? a : kLeast;
  const auto cut = static_cast<To>(above < kPastMost ? above : From{0});
  return isNan(a) ? kFromNan : above < kPastMost ? cut : Limits::max();
}

template <class From>
void fromFloat(Decoder& d, Type to, Type from) {
  const bool flushes = d.take("ftz");
  Slot value = isNarrow(from) ? widenPart(d, formatOf(from), d.source(d.operand(1), from), 0) : sourceAs<From>(d, 1);
  if (flushes && sizeof(From) == 4) value = step(d, [](float a) { return flushDenormal(a); }, value);
  const std::optional<Rounding> integral = takeIntegralRounding(d);
  if (integral && (ptx::isFloat(to) || integral != Rounding::Zero)) value = roundAs<From>(d, *integral, value);
  if (!ptx::isFloat(to)) {
    d.take("sat");
    return withAnyInteger(to, [&]<class To>() {
      emitLanewise(d, destinationAs<To>(d), [](From a) { return truncateToInteger<To>(a); }, value);
    });
  }
  const bool losesPayload = sizeof(From) == 4 && (flushes || integral || (from == Type::F16 && to == Type::F32));
  if (losesPayload && to == Type::F32)
    return emitLanewise(d, destinationAs<float>(d), [](float a) { return withGpuNan(a); }, value);
  if (losesPayload) value = step(d, [](float a) { return withGpuNan(a); }, value);
  withFloat(to, [&]<class To>() {
    const Slot result = destinationAs<To>(d);
    const FloatMode mode{takeRounding(d).value_or(Rounding::Nearest), flushes && sizeof(To) < sizeof(From)};
    inFloatMode(d, mode, [&] { emitLanewise(d, result, [](From a) { return static_cast<To>(a); }, value); });
  });
}

void decodePack(Decoder& d) {
  d.take("sat");
  d.type(1);
  const unsigned bits = ptx::bitsOf(d.type(0));
  if (bits > 16) Decoder::unsupported("its type is not modelled");
  const Slot rest = bits < 16 ? d.source(d.operand(3), d.type(2)) : d.constant(0, Width::Word);
  const auto pack = [bits, mask = (1U << bits) - 1](uint32_t a, uint32_t b, uint32_t c) {
    return (c << bits | (a & mask)) << bits | (b & mask);
  };
  emitLanewise(d, destinationAs<uint32_t>(d), pack, clampTo<int32_t>(d, d.type(0), sourceAs<int32_t>(d, 1)),
               clampTo<int32_t>(d, d.type(0), sourceAs<int32_t>(d, 2)), rest);
}

}  // namespace

Slot roundToIntegral(Decoder& d, Rounding rounding, Slot value) { return roundAs<float>(d, rounding, value); }

Slot integerToOddFloat(Decoder& d, Type from) {
  Slot value = integerSource(d, from);
  withPromoted(from, [&]<class From>() {
    using Exact = std::conditional_t<sizeof(From) == 4, double, long double>;
    const auto toOdd = [](From a) {
      const auto nearest = static_cast<float>(a);
      return roundToOdd(nearest, static_cast<double>(static_cast<Exact>(a) - nearest));
    };
    value = step(d, toOdd, value);
  });
  return value;
}

void decodeConvert(Decoder& d) {
  if (d.opcode() == ptx::Opcode::CvtPack) return decodePack(d);
  if (d.operand(1).is(ptx::Operand::Kind::Vector))
    Decoder::unsupported("only a figure says which random bits it takes");
  const Type to = d.type(0);
  const Type from = d.type(1);
  if (isNarrow(to)) return convertToNarrow(d, to, from);
  if (d.operandCount() != 2) Decoder::unsupported("it has too many operands");
  if (from == Type::BF16 && to == Type::F32) takeRounding(d);  // It is exact.
  if (ptx::isFloat(from)) {
    withFloat(isNarrow(from) ? Type::F32 : from, [&]<class From>() { fromFloat<From>(d, to, from); });
  } else if (ptx::isFloat(to)) {
    withFloat(to, [&]<class To>() { integerToFloat<To>(d, from); });
  } else {
    integerToInteger(d, to, from);
  }
  if (ptx::isFloat(to) && d.take("sat")) withFloat(to, [&]<class To>() { saturateResult<To>(d); });
}

}  // namespace cudaemu::emulator
