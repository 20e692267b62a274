// Logic, shifts and bit counts (PTX ISA 9.7.1 and 9.7.8).

#include <algorithm>
#include <functional>

#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

template <class Combine>
const Op* combinePredicates(const Op& op, Warp& warp) {
  warp.setPredicate(op.slots[0], Combine{}(warp.predicate(op.slots[1]), warp.predicate(op.slots[2])));
  return warp.proceed(op.next());
}

template <class Combine>
void decodeBitwise(Decoder& d, ptx::Type type) {
  if (type != ptx::Type::Pred)
    return withLane(type, [&]<class T>() { define(d, [](T a, T b) -> T { return Combine{}(a, b); }); });
  d.emitWithOperands(combinePredicates<Combine>, type, std::array{type, type});
}

template <class T>
T shiftRight(T a, uint32_t count) {
  constexpr uint32_t kBits = 8 * sizeof(T);
  const auto shifted = static_cast<T>(a >> static_cast<LaneOf<T>>(std::min(count, kBits - 1)));
  return std::is_signed_v<T> || count < kBits ? shifted : T{0};
}

void decodeFunnelShift(Decoder& d) {
  const bool left = d.requireOneOf({"l", "r"}) == 0;
  const bool clamps = d.requireOneOf({"clamp", "wrap"}) == 0;
  define(d, [left, clamps](uint32_t low, uint32_t high, uint32_t count) {
    const uint32_t shift = clamps ? std::min(count, 32U) : count & 31;
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (left ? 32 - shift : shift));
  });
}

}  // namespace

void decodeLogic(Decoder& d) {
  const ptx::Type type = d.type();
  switch (d.opcode()) {
    case Opcode::And: return decodeBitwise<std::bit_and<>>(d, type);
    case Opcode::Or: return decodeBitwise<std::bit_or<>>(d, type);
    case Opcode::Xor: return decodeBitwise<std::bit_xor<>>(d, type);
    case Opcode::Not:
      if (type != ptx::Type::Pred) return withLane(type, [&]<class T>() { define(d, [](T a) { return ~a; }); });
      d.emit(combinePredicates<std::bit_xor<>>,
             {destinationAs<bool>(d), sourceAs<bool>(d, 1), d.constant(1, Width::Predicate)});
      return;
    case Opcode::Cnot:
      return withType<uint16_t, uint32_t, uint64_t>(type, [&]<class T>() { define(d, [](T a) { return T{a == 0}; }); });
    case Opcode::Shl:
      return withLane(type, [&]<class T>() {
        define(d, [](T a, uint32_t count) { return count < 8 * sizeof(T) ? a << (T{count} % (8 * T{sizeof(T)})) : 0; });
      });
    case Opcode::Shr:
      return withInteger(type, [&]<class T>() { define(d, [](T a, uint32_t count) { return shiftRight(a, count); }); });
    case Opcode::Shf: return decodeFunnelShift(d);
    case Opcode::Popc: return withLane(type, [&]<class T>() { define(d, [](T a) { return std::popcount(a); }); });
    case Opcode::Clz: return withLane(type, [&]<class T>() { define(d, [](T a) { return std::countl_zero(a); }); });
    default: return decodeBitField(d);
  }
}

}  // namespace cudaemu::emulator
