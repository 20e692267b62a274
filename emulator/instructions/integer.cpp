// Integer arithmetic (PTX ISA 9.7.1).

#include <algorithm>
#include <limits>

#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <class T>
using Unsigned = std::make_unsigned_t<T>;

/// Twice as wide as T, with the same sign.
template <class T>
using Wide = std::tuple_element_t<sizeof(T) / 4 * 2 + (std::is_signed_v<T> ? 1 : 0),
                                  std::tuple<uint32_t, int32_t, uint64_t, int64_t, Uint128, Int128>>;

template <class T>
Wide<T> wideProduct(T a, T b) {
  return static_cast<Wide<T>>(a) * static_cast<Wide<T>>(b);
}

template <class T>
Unsigned<T> highProduct(T a, T b) {
  return static_cast<Unsigned<T>>(wideProduct(a, b) >> 8 * sizeof(T));
}

int32_t saturate(int64_t value) { return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)); }

/// As on an H100, division by zero gives all ones, and the one signed overflow wraps.
template <class T>
T quotient(T a, T b) {
  const bool overflows = std::is_signed_v<T> && a == std::numeric_limits<T>::min() && b == static_cast<T>(-1);
  const T divisor = b == 0 || overflows ? T{1} : b;
  // A double holds any 32-bit quotient closely enough to be cut to the right one, and vectors can divide doubles.
  const T exact = sizeof(T) <= 4 ? static_cast<T>(static_cast<double>(a) / static_cast<double>(divisor))
                                 : static_cast<T>(a / divisor);
  return b == 0 ? static_cast<T>(-1) : exact;
}

template <class T>
T remainder(T a, T b) {
  using Lane = Unsigned<LaneOf<T>>;
  return b == 0 ? static_cast<T>(-1)
                : static_cast<T>(static_cast<Lane>(a) - static_cast<Lane>(quotient(a, b)) * static_cast<Lane>(b));
}

void decodeMultiply(Decoder& d, ptx::Type type) {
  const bool adds = d.opcode() == Opcode::Mad;
  switch (d.requireOneOf({"lo", "hi", "wide"})) {
    case 0:
      return withLane(type, [&]<class T>() {
        adds ? define(d, [](T a, T b, T c) { return a * b + c; }) : define(d, [](T a, T b) { return a * b; });
      });
    case 1:
      if (adds && type == ptx::Type::S32 && d.take("sat")) {
        return define(d, [](int32_t a, int32_t b, int32_t c) { return saturate((wideProduct(a, b) >> 32) + c); });
      }
      return withInteger(type, [&]<class T>() {
        if (!adds) return define(d, [](T a, T b) { return highProduct(a, b); });
        define(d, [](T a, T b, Unsigned<T> c) { return static_cast<Unsigned<T>>(highProduct(a, b) + c); });
      });
    default:
      return withType<int16_t, uint16_t, int32_t, uint32_t>(type, [&]<class T>() {
        if (!adds) return define(d, [](T a, T b) { return wideProduct(a, b); });
        define(d, [](T a, T b, Unsigned<Wide<T>> c) { return static_cast<Unsigned<Wide<T>>>(wideProduct(a, b)) + c; });
      });
  }
}

/// The product of the low 24 bits: its low word, or with `.hi` bits 16 to 47.
void decodeMultiply24(Decoder& d, ptx::Type type) {
  const auto product = [shift = d.requireOneOf({"lo", "hi"}) * 16, sign = ptx::isSigned(type) ? 1 << 23 : 0](
                           int32_t a, int32_t b) {
    const auto low24 = [&](int32_t x) { return ((x & 0xffffff) ^ sign) - sign; };
    return static_cast<uint32_t>(static_cast<uint64_t>(wideProduct(low24(a), low24(b))) >> shift);
  };
  if (d.opcode() == Opcode::Mul24) return define(d, product);
  const Slot first = step(d, product, sourceAs<int32_t>(d, 1), sourceAs<int32_t>(d, 2));
  const auto add = [&](auto meaning) {
    emitLanewise(d, destinationAs<int32_t>(d), meaning, first, sourceAs<int32_t>(d, 3));
  };
  d.take("sat") ? add([](int32_t a, int32_t b) { return saturate(int64_t{a} + b); })
                : add([](uint32_t a, uint32_t b) { return a + b; });
}

/// `dp4a` has four bytes in `a`, and `dp2a` two halves.
template <unsigned Count>
void decodeDotProduct(Decoder& d) {
  constexpr unsigned kBits = 32 / Count;
  const uint32_t skipped = Count == 2 ? d.requireOneOf({"lo", "hi"}) * 16 : 0;
  const uint32_t signOfA = ptx::isSigned(d.type(0)) ? 1 << (kBits - 1) : 0;
  const uint32_t signOfB = ptx::isSigned(d.type(1)) ? 0x80 : 0;
  define(d, [=](uint32_t a, uint32_t b, uint32_t c) {
    for (unsigned n = 0; n < Count; ++n) {
      c += (((a >> n * kBits & ((1U << kBits) - 1)) ^ signOfA) - signOfA) *
           (((b >> skipped >> n * 8 & 0xff) ^ signOfB) - signOfB);
    }
    return c;
  });
}

void decodePair(Decoder& d, ptx::Type type) {
  if (d.opcode() == Opcode::Add)
    return define(d, [](uint32_t a, uint32_t b) { return ((a + b) & 0xffff) | ((a & 0xffff0000) + (b & 0xffff0000)); });
  if (d.opcode() != Opcode::Min && d.opcode() != Opcode::Max) Decoder::unsupported();
  // With these bits flipped, the wanted half is the lesser as an unsigned number.
  const uint32_t flip = (ptx::isSigned(type) ? 0x8000 : 0) ^ (d.opcode() == Opcode::Max ? 0xffff : 0);
  define(d, [flip, cleared = d.take("relu") ? 0x8000U : 0](uint32_t a, uint32_t b) {
    const auto half = [&](uint32_t x, uint32_t y) {
      const uint32_t chosen = (x ^ flip) < (y ^ flip) ? x : y;
      return (chosen & cleared) != 0 ? 0 : chosen;
    };
    return half(a & 0xffff, b & 0xffff) | half(a >> 16, b >> 16) << 16;
  });
}

void decodeExtremum(Decoder& d, ptx::Type type) {
  withInteger(type, [&]<class T>() {
    d.opcode() == Opcode::Min ? define(d, [](T a, T b) { return a < b ? a : b; })
                              : define(d, [](T a, T b) { return a > b ? a : b; });
  });
  if (type != ptx::Type::S32 || !d.take("relu")) return;
  const Slot result = destinationAs<int32_t>(d);
  emitLanewise(d, result, [](int32_t a) { return a > 0 ? a : 0; }, result);
}

struct CarryFlags {
  static constexpr uint64_t kSubtracts = 1;
  static constexpr uint64_t kReads = 2;
  static constexpr uint64_t kWrites = 4;
};

/// A subtraction adds the complement, so its carry means "no borrow", as on an H100.
template <class T>
const Op* addWithCarry(const Op& op, Warp& warp) {
  const T flip = (op.flags & CarryFlags::kSubtracts) != 0 ? ~T{0} : 0;
  const Mask carriedIn = (op.flags & CarryFlags::kReads) != 0 ? warp.carry : static_cast<Mask>(flip);
  const T* a = warp.lanes<T>(op.slots[1]);
  const T* b = warp.lanes<T>(op.slots[2]);
  PerLane<T> sums;
  Mask carriedOut = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const T addend = b[lane] ^ flip;
    sums[lane] = a[lane] + addend + (carriedIn >> lane & 1);
    const T carries = (a[lane] & addend) | ((a[lane] | addend) & ~sums[lane]);
    carriedOut |= static_cast<Mask>(carries >> (8 * sizeof(T) - 1)) << lane;
  }
  simd::select(warp.lanes<T>(op.slots[0]), warp.active, sums.data(), warp.lanes<T>(op.slots[0]));
  if ((op.flags & CarryFlags::kWrites) != 0) warp.carry ^= (warp.carry ^ carriedOut) & warp.active;
  return op.next();
}

/// PTX ISA 9.7.2.
void decodeCarryChain(Decoder& d, ptx::Type type, bool readsCarry) {
  const Opcode opcode = d.opcode();
  withType<int32_t, uint32_t, int64_t, uint64_t>(type, [&]<class T>() {
    using U = Unsigned<T>;
    Slot first = sourceAs<T>(d, 1);
    Slot second = sourceAs<T>(d, 2);
    if (opcode == Opcode::Mad || opcode == Opcode::Madc) {
      first = d.takeOneOf({"lo", "hi"}) == 1 ? step(
                                                   d, [](T a, T b) { return highProduct(a, b); }, first, second)
                                             : step(d, [](U a, U b) { return a * b; }, first, second);
      second = sourceAs<T>(d, 3);
    }
    d.emit(addWithCarry<U>, {destinationAs<T>(d), first, second}).flags =
        (opcode == Opcode::Sub || opcode == Opcode::Subc ? CarryFlags::kSubtracts : 0) |
        (readsCarry ? CarryFlags::kReads : 0) | (d.take("cc") ? CarryFlags::kWrites : 0);
  });
}

}  // namespace

void decodeInteger(Decoder& d) {
  const ptx::Type type = d.type();
  if (type == ptx::Type::S16x2 || type == ptx::Type::U16x2) return decodePair(d, type);
  const bool readsCarry = d.opcode() == Opcode::Addc || d.opcode() == Opcode::Subc || d.opcode() == Opcode::Madc;
  if (readsCarry || d.site().mnemonic().has("cc")) return decodeCarryChain(d, type, readsCarry);
  switch (d.opcode()) {
    case Opcode::Add:
      if (type == ptx::Type::S32 && d.take("sat"))
        return define(d, [](int32_t a, int32_t b) { return saturate(int64_t{a} + b); });
      return withLane(type, [&]<class T>() { define(d, [](T a, T b) { return a + b; }); });
    case Opcode::Sub:
      if (type == ptx::Type::S32 && d.take("sat"))
        return define(d, [](int32_t a, int32_t b) { return saturate(int64_t{a} - b); });
      return withLane(type, [&]<class T>() { define(d, [](T a, T b) { return a - b; }); });
    case Opcode::Mul:
    case Opcode::Mad: return decodeMultiply(d, type);
    case Opcode::Div: return withInteger(type, [&]<class T>() { define(d, [](T a, T b) { return quotient(a, b); }); });
    case Opcode::Rem: return withInteger(type, [&]<class T>() { define(d, [](T a, T b) { return remainder(a, b); }); });
    case Opcode::Neg: return withLane(type, [&]<class T>() { define(d, [](T a) { return 0 - a; }); });
    case Opcode::Abs:
      return withType<int16_t, int32_t, int64_t>(type, [&]<class T>() {
        define(d, [](T a) { return static_cast<Unsigned<T>>(a < 0 ? 0 - static_cast<Unsigned<T>>(a) : a); });
      });
    case Opcode::Min:
    case Opcode::Max: return decodeExtremum(d, type);
    case Opcode::Mul24:
    case Opcode::Mad24: return decodeMultiply24(d, type);
    case Opcode::Dp2a: return decodeDotProduct<2>(d);
    case Opcode::Dp4a: return decodeDotProduct<4>(d);
    case Opcode::Sad:
      return withInteger(type, [&]<class T>() {
        using U = Unsigned<LaneOf<T>>;
        define(d, [](T a, T b, U c) { return c + static_cast<U>(a < b ? b : a) - static_cast<U>(a < b ? a : b); });
      });
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
