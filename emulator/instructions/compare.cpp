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
    // GCC 12 vectorises `a < b || a > b` into a test that NaNs pass.
    if (test == LessOrGreater) return emit([](T a, T b) { return (std::abs(a - b) > 0) != Inverts; });
    emit([](T a, T b) { return std::isunordered(a, b) != Inverts; });
  }
}

bool isPair(ptx::Type type) { return type == ptx::Type::F16x2 || type == ptx::Type::BF16x2; }

/// Compares operands 1 and 2 into one predicate for each element.
void emitComparison(Decoder& d, ptx::Type type, std::span<const Slot> results) {
  const Comparison comparison = takeComparison(d, ptx::isFloat(type));
  const bool flushes = d.take("ftz");
  for (unsigned part = 0; part < results.size(); ++part) {
    withType<int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, float, double>(
        isNarrow(type) ? ptx::Type::F32 : type, [&]<class T>() {
          const auto source = [&](size_t n) {
            if (!isNarrow(type)) return floatSource<T>(d, n, flushes && ptx::isFloat(type));
            const Slot halves = d.source(d.operand(n), type);
            return widenPart(d, formatOf(type), flushes ? flushHalves(d, formatOf(type), halves) : halves, part);
          };
          (comparison.inverts ? emitTest<true, T> : emitTest<false, T>)(d, comparison.test, results[part],
                                                                        source(comparison.swaps ? 2 : 1),
                                                                        source(comparison.swaps ? 1 : 2));
        });
  }
}

/// Writes slot 0 with slot 1, inverted by `immediate`, and combined with slot 2 by and, or or xor as `flags` says.
const Op* combine(const Op& op, Warp& warp) {
  const Mask test = warp.predicate(op.slots[1]) ^ static_cast<Mask>(op.immediate);
  const Mask other = warp.predicate(op.slots[2]);
  warp.setPredicate(op.slots[0], op.flags == 0 ? test & other : op.flags == 1 ? test | other : test ^ other);
  return warp.proceed(op.next());
}

/// A second result is for the upper halves of a pair, and otherwise takes the inverse.
void emitCombined(Decoder& d, ptx::Type type, std::span<const Slot> results) {
  const std::optional<unsigned> how = d.takeOneOf({"and", "or", "xor"});
  if (!how && (results.size() == 1 || isPair(type))) return emitComparison(d, type, results);
  const std::array tests{d.temporary(Width::Predicate), d.temporary(Width::Predicate)};
  emitComparison(d, type, std::span(tests).first(isPair(type) ? 2 : 1));
  const Slot other = how ? sourceAs<bool>(d, 3) : d.constant(1, Width::Predicate);
  for (size_t n = 0; n < results.size(); ++n) {
    Op& op = d.emit(combine, {results[n], tests[isPair(type) ? n : 0], other});
    op.flags = how.value_or(0);
    op.immediate = n == 1 && !isPair(type) ? kAllLanes : 0;
  }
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
  if (!d.operand(0).is(ptx::Operand::Kind::Pair)) return emitCombined(d, d.type(), std::array{destinationAs<bool>(d)});
  const auto pair = d.elements(0, 2);
  emitCombined(d, d.type(),
               std::array{d.destination(pair[0], ptx::Type::Pred), d.destination(pair[1], ptx::Type::Pred)});
}

void decodeSet(Decoder& d) {
  const ptx::Type type = d.type(0);
  const uint32_t truth = isNarrow(type) ? formatOf(type).one() : type == ptx::Type::F32 ? toBits(1.0F) : ~0U;
  const std::array tests{d.temporary(Width::Predicate), d.temporary(Width::Predicate)};
  emitCombined(d, d.type(1), std::span(tests).first(isPair(d.type(1)) ? 2 : 1));
  if (!isPair(d.type(1)))
    return emitSelect(d, type, d.constant(truth, Width::Word), d.constant(0, Width::Word), tests[0]);
  emitLanewise(
      d, destinationAs<uint32_t>(d),
      [half = truth & 0xffff](bool low, bool high) { return (low ? half : 0) | (high ? half << 16 : 0); }, tests[0],
      tests[1]);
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
