// Correctly rounded f32 and f64 arithmetic (PTX ISA 9.7.3).

#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

template <class T>
void defineRounded(Decoder& d) {
  switch (d.opcode()) {
    case Opcode::Add: return define(d, [](T a, T b) { return withGpuNan(a + b, b); });
    case Opcode::Sub: return define(d, [](T a, T b) { return withGpuNan(a - b, b); });
    case Opcode::Mul: return define(d, [](T a, T b) { return withGpuNan(a * b, b); });
    case Opcode::Div: return define(d, [](T a, T b) { return withGpuNan(a / b, a); });
    case Opcode::Fma:
    case Opcode::Mad: return define(d, [](T a, T b, T c) { return fusedWithGpuNan(a, b, c); });
    case Opcode::Rcp: return define(d, [](T a) { return withGpuNan(1 / a, a); });
    case Opcode::Sqrt: return define(d, [](T a) { return withGpuNan(std::sqrt(a), a); });
    default: Decoder::unsupported();
  }
}

/// -0 is less than +0, and a number wins over a NaN.
template <bool IsMax, class T>
T extremum(T a, T b) {
  const T tie = std::bit_cast<T>(IsMax ? toBits(a) & toBits(b) : toBits(a) | toBits(b));
  const T ordered = (IsMax ? a > b : a < b) ? a : b;
  const T number = isNan(b) ? a : a == b ? tie : ordered;
  return isNan(number) ? withGpuNan(number, b) : number;
}

template <bool IsMax, class T>
void decodeExtremum(Decoder& d, bool flushes) {
  if (d.operandCount() != 3) Decoder::unsupported("it has too many operands");
  const Slot first = floatSource<T>(d, 1, flushes);
  const Slot second = floatSource<T>(d, 2, flushes);
  const bool keepsNan = d.take("NaN");
  const bool xorsSigns = d.take("xorsign") && d.take("abs");
  if (!keepsNan && !xorsSigns)
    return emitLanewise(d, destinationAs<T>(d), [](T a, T b) { return extremum<IsMax>(a, b); }, first, second);
  const auto meaning = [keepsNan, xorsSigns](T a, T b) {
    T result = xorsSigns ? extremum<IsMax>(std::abs(a), std::abs(b)) : extremum<IsMax>(a, b);
    if (isNan(result) || (keepsNan && (isNan(a) || isNan(b)))) return withGpuNan(a + b, b);
    return xorsSigns ? std::bit_cast<T>(toBits(result) | ((toBits(a) ^ toBits(b)) & kSignBit<T>)) : result;
  };
  emitLanewise(d, destinationAs<T>(d), meaning, first, second);
}

template <class T>
void decodeAs(Decoder& d) {
  const bool flushes = sizeof(T) == 4 && d.take("ftz");
  if (d.opcode() == Opcode::Rcp) d.take("ftz");  // ptxas takes it for f64 too, to no effect.
  switch (d.opcode()) {
    case Opcode::Abs:
      return emitLanewise(
          d, destinationAs<T>(d), [](T a) { return withGpuNan(std::abs(a), a); }, floatSource<T>(d, 1, flushes));
    case Opcode::Neg:
      return emitLanewise(d, destinationAs<T>(d), [](T a) { return withGpuNan(-a, a); }, floatSource<T>(d, 1, flushes));
    case Opcode::Copysign: return define(d, [](T a, T b) { return std::copysign(b, a); });
    case Opcode::Min: return decodeExtremum<false, T>(d, flushes);
    case Opcode::Max: return decodeExtremum<true, T>(d, flushes);
    default: break;
  }
  inFloatMode(d, {takeRounding(d).value_or(Rounding::Nearest), flushes}, [&] { defineRounded<T>(d); });
  if (sizeof(T) == 4 && d.take("sat")) saturateResult<float>(d);
}

}  // namespace

void decodeFloat(Decoder& d) {
  if (isNarrow(d.type())) return decodeHalf(d);
  withFloat(d.type(), [&]<class T>() { decodeAs<T>(d); });
}

}  // namespace cudaemu::emulator
