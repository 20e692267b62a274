#pragma once

#include <cmath>
#include <limits>

#include "emulator/common/narrow_floats.h"
#include "emulator/host/float_mode.h"
#include "emulator/instructions/lanewise.h"

// What the floating-point families share. The rules for NaNs are an H100's, as recorded; PTX leaves them open.

namespace cudaemu::emulator {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
inline constexpr BitsOf<T> kSignBit = BitsOf<T>{1} << (8 * sizeof(T) - 1);

template <class T>
BitsOf<T> toBits(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

template <class T>
bool isNan(T value) {
  return __builtin_isunordered(value, value);
}

inline constexpr float kCanonicalNan = std::bit_cast<float>(0x7fffffffU);

inline double quiet(double nan) { return std::bit_cast<double>(toBits(nan) | uint64_t{1} << 51); }

/// Gives `result` a GPU's NaN. In f32 there is only one; f64 passes on that of the operand `preferred`, if it is one.
inline float withGpuNan(float result, float /*preferred*/ = 0) { return isNan(result) ? kCanonicalNan : result; }
inline double withGpuNan(double result, double preferred) { return isNan(preferred) ? quiet(preferred) : result; }

inline float fusedWithGpuNan(float a, float b, float c) { return withGpuNan(std::fma(a, b, c)); }
/// The NaN of `b` wins, and then that of `c`.
inline double fusedWithGpuNan(double a, double b, double c) { return withGpuNan(withGpuNan(std::fma(a, b, c), c), b); }

inline float flushDenormal(float value) {
  return std::bit_cast<float>((toBits(value) & 0x7f800000) == 0 ? toBits(value) & kSignBit<float> : toBits(value));
}

/// `.sat`, which also turns NaN and -0 into +0.
template <class T>
T saturateToUnit(T value) {
  const T positive = value > 0 ? value : T{0};
  return positive < 1 ? positive : T{1};
}

/// Takes `.rn`, `.rm`, `.rp` or `.rz`.
inline std::optional<Rounding> takeRounding(Decoder& decoder) {
  const auto found = decoder.takeOneOf({"rn", "rm", "rp", "rz"});
  return found ? std::optional(static_cast<Rounding>(*found)) : std::nullopt;
}

/// Takes `.rni`, `.rmi`, `.rpi` or `.rzi`.
inline std::optional<Rounding> takeIntegralRounding(Decoder& decoder) {
  const auto found = decoder.takeOneOf({"rni", "rmi", "rpi", "rzi"});
  return found ? std::optional(static_cast<Rounding>(*found)) : std::nullopt;
}

/// A float operand, with denormals flushed if `flushes`.
template <class T>
Slot floatSource(Decoder& decoder, size_t operand, bool flushes) {
  const Slot slot = sourceAs<T>(decoder, operand);
  return flushes && sizeof(T) == 4 ? step(decoder, [](float a) { return flushDenormal(a); }, slot) : slot;
}

/// Runs the ops that `emit` emits in `mode`. The mode changes in ops of its own, so no compiler can move arithmetic
/// across the change.
template <class Emit>
void inFloatMode(Decoder& decoder, FloatMode mode, Emit emit) {
  const Op::Handler setMode = [](const Op& op, Warp& warp) {
    setFloatMode(static_cast<uint32_t>(op.flags));
    return warp.proceed(op.next());
  };
  if (mode != FloatMode{}) decoder.emit(setMode).flags = mode.control();
  emit();
  if (mode != FloatMode{}) decoder.emit(setMode).flags = FloatMode{}.control();
}

/// Applies a `.sat` to the result that the instruction has written.
template <class T>
void saturateResult(Decoder& decoder) {
  const Slot result = destinationAs<T>(decoder);
  emitLanewise(decoder, result, [](T a) { return saturateToUnit(a); }, result);
}

// Steps that several families take. Those that return a slot emit ops that fill a temporary.

inline bool isNarrow(ptx::Type type) { return ptx::isFloat(type) && type != ptx::Type::F32 && type != ptx::Type::F64; }
/// The format of a narrow type's elements.
NarrowFormat formatOf(ptx::Type type);
/// Element `part` of `packed`, as f32.
Slot widenPart(Decoder& decoder, NarrowFormat format, Slot packed, unsigned part);
/// Packs one or two f32 into `result`, the first lowest.
void emitNarrowing(Decoder& decoder, NarrowFormat format, Slot result, std::span<const Slot> parts,
                   Rounding rounding = Rounding::Nearest, bool saturates = false);
/// Takes `.sat` or `.relu`, and applies it to the elements of `result`.
void clampNarrowResult(Decoder& decoder, NarrowFormat format, Slot result);
Slot flushHalves(Decoder& decoder, NarrowFormat format, Slot halves);
/// Of an f32.
Slot roundToIntegral(Decoder& decoder, Rounding rounding, Slot value);
/// Operand 1 as f32, rounded to odd.
Slot integerToOddFloat(Decoder& decoder, ptx::Type from);
void convertToNarrow(Decoder& decoder, ptx::Type to, ptx::Type from);

}  // namespace cudaemu::emulator
