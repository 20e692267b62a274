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

}  // namespace

void decodeInteger(Decoder& d) {
  const ptx::Type type = d.type();
  if (type == ptx::Type::S16x2 || type == ptx::Type::U16x2) Decoder::unsupported();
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
    case Opcode::Min: return withInteger(type, [&]<class T>() { define(d, [](T a, T b) { return a < b ? a : b; }); });
    case Opcode::Max: return withInteger(type, [&]<class T>() { define(d, [](T a, T b) { return a > b ? a : b; }); });
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
