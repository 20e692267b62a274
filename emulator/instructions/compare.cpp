// Comparison and selection (PTX ISA 9.7.6).

#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

/// Every operator is one of these tests, perhaps with its operands swapped or its result inverted.
struct Comparison {
  enum class Test : uint8_t { Equal, Less, LessOrEqual, LessOrGreater, Unordered };

  Test test;
  bool swaps;
  bool inverts;
};

Comparison takeComparison(Decoder& d, bool isFloat) {
  using enum Comparison::Test;
  constexpr std::array<Comparison, 14> kFloat{{
      {Equal, false, false},
      {LessOrGreater, false, false},
      {Less, false, false},
      {LessOrEqual, false, false},
      {Less, true, false},
      {LessOrEqual, true, false},
      {LessOrGreater, false, true},
      {Equal, false, true},
      {LessOrEqual, true, true},
      {Less, true, true},
      {LessOrEqual, false, true},
      {Less, false, true},
      {Unordered, false, true},
      {Unordered, false, false},
  }};
  constexpr std::array<Comparison, 6> kInteger{{
      {Equal, false, false},
      {Equal, false, true},
      {Less, false, false},
      {Less, true, true},
      {Less, true, false},
      {Less, false, true},
  }};
  if (isFloat)
    return kFloat[d.requireOneOf(
        {"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"})];
  const unsigned index = d.requireOneOf({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"});
  return kInteger[index < kInteger.size() ? index : index - 4];
}

template <bool Inverts, class T>
void emitTest(Decoder& d, Comparison::Test test, Slot result, Slot first, Slot second) {
  using enum Comparison::Test;
  const auto emit = [&](auto meaning) { emitLanewise(d, result, meaning, first, second); };
  if (test == Equal) return emit([](T a, T b) { return (a == b) != Inverts; });
  if (test == Less) return emit([](T a, T b) { return (a < b) != Inverts; });
  if constexpr (std::is_floating_point_v<T>) {
    if (test == LessOrEqual) return emit([](T a, T b) { return (a <= b) != Inverts; });
    if (test == LessOrGreater) return emit([](T a, T b) { return ((a < b) | (a > b)) != Inverts; });
    emit([](T a, T b) { return (isNan(a) | isNan(b)) != Inverts; });
  }
}

/// Compares operands 1 and 2 into the predicate `result`.
void emitComparison(Decoder& d, ptx::Type type, Slot result) {
  const Comparison comparison = takeComparison(d, ptx::isFloat(type));
  const bool flushes = type == ptx::Type::F32 && d.take("ftz");
  withType<int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float, double>(type, [&]<class T>() {
    const Slot first = floatSource<T>(d, comparison.swaps ? 2 : 1, flushes);
    const Slot second = floatSource<T>(d, comparison.swaps ? 1 : 2, flushes);
    (comparison.inverts ? emitTest<true, T> : emitTest<false, T>)(d, comparison.test, result, first, second);
  });
}

/// Writes slots 0 and 1 with slot 2 and its inverse, each combined with slot 3 by and, or or xor as `flags` says.
const Op* combine(const Op& op, Warp& warp) {
  const Mask test = warp.predicate(op.slots[2]);
  const Mask other = warp.predicate(op.slots[3]);
  const auto apply = [&](Mask a) { return op.flags == 0 ? a & other : op.flags == 1 ? a | other : a ^ other; };
  warp.setPredicate(op.slots[0], apply(test));
  warp.setPredicate(op.slots[1], apply(~test));
  return warp.proceed(op.next());
}

void emitCombined(Decoder& d, ptx::Type type, Slot result, std::optional<Slot> inverse) {
  const std::optional<unsigned> how = d.takeOneOf({"and", "or", "xor"});
  if (!how && !inverse) return emitComparison(d, type, result);
  const Slot test = d.temporary(Width::Predicate);
  emitComparison(d, type, test);
  const Slot other = how ? sourceAs<bool>(d, 3) : d.constant(1, Width::Predicate);
  d.emit(combine, {result, inverse ? *inverse : d.temporary(Width::Predicate), test, other}).flags = how.value_or(0);
}

template <class Lane>
const Op* select(const Op& op, Warp& warp) {
  return writeAndProceed<Lane>(op, warp, [&](Lane* lanes) {
    simd::select(lanes, warp.predicate(op.slots[3]), warp.lanes<Lane>(op.slots[1]), warp.lanes<Lane>(op.slots[2]));
  });
}

void emitSelect(Decoder& d, ptx::Type type, Slot whenTrue, Slot whenFalse, Slot condition) {
  withLane(type,
           [&]<class T>() { d.emit(select<T>, {d.destination(d.operand(0), type), whenTrue, whenFalse, condition}); });
}

void decodeSetp(Decoder& d) {
  if (!d.operand(0).is(ptx::Operand::Kind::Pair))
    return emitCombined(d, d.type(), destinationAs<bool>(d), std::nullopt);
  const auto pair = d.elements(0, 2);
  emitCombined(d, d.type(), d.destination(pair[0], ptx::Type::Pred), d.destination(pair[1], ptx::Type::Pred));
}

void decodeSet(Decoder& d) {
  const ptx::Type type = d.type(0);
  if (ptx::bitsOf(type) != 32 || (ptx::isFloat(type) && type != ptx::Type::F32)) Decoder::unsupported();
  const Slot truth = d.temporary(Width::Predicate);
  emitCombined(d, d.type(1), truth, std::nullopt);
  emitSelect(d, type, d.constant(type == ptx::Type::F32 ? toBits(1.0F) : ~0U, Width::Word), d.constant(0, Width::Word),
             truth);
}

Slot isNotNegative(Decoder& d) {
  if (d.type(1) == ptx::Type::S32) return step(d, [](int32_t c) { return c >= 0; }, sourceAs<int32_t>(d, 3));
  return step(d, [](float c) { return c >= 0; }, floatSource<float>(d, 3, d.take("ftz")));
}

template <class T>
void decodeTestp(Decoder& d) {
  // Bit n accepts class n: zero, subnormal, normal, infinite, NaN. An H100 counts zero as normal.
  constexpr std::array<unsigned, 6> kClasses{0b00111, 0b01000, 0b01111, 0b10000, 0b00101, 0b00010};
  const unsigned accepted =
      kClasses[d.requireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  define(d, [accepted](T a) { return (accepted >> __builtin_fpclassify(4, 3, 2, 1, 0, a) & 1) != 0; });
}

}  // namespace

void decodeCompare(Decoder& d) {
  switch (d.opcode()) {
    case Opcode::Setp: return decodeSetp(d);
    case Opcode::Set: return decodeSet(d);
    case Opcode::Testp: return withFloat(d.type(), [&]<class T>() { decodeTestp<T>(d); });
    default: break;
  }
  const Slot condition = d.opcode() == Opcode::Selp ? sourceAs<bool>(d, 3) : isNotNegative(d);
  emitSelect(d, d.type(), d.source(d.operand(1), d.type()), d.source(d.operand(2), d.type()), condition);
}

}  // namespace cudaemu::emulator
