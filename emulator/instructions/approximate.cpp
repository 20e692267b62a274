// The `.approx` and `.full` instructions. Each is one fixed sequence of IEEE operations, so all CPUs agree.

#include <numbers>

#include "emulator/common/approximations.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

/// The coefficients run from the highest power down.
template <class T, class... Rest>
T polynomial(T x, T sum, Rest... rest) {
  ((sum = std::fma(sum, x, rest)), ...);
  return sum;
}

float powerOfTwo(int32_t exponent) { return std::bit_cast<float>((exponent + 127) << 23); }

float exp2(float a) {
  using namespace exponential;
  const float above = a > kLeast ? a : kLeast;
  const float x = above < kMost ? above : kMost;
  const float shifted = x + kShifter;
  const auto whole = static_cast<int32_t>(toBits(shifted) - toBits(kShifter));
  const float power =
      std::apply([&](auto... each) { return polynomial(x - (shifted - kShifter), each...); }, kCoefficients);
  // In two steps, so that only the last can overflow or give a denormal.
  const float result = power * powerOfTwo(whole >> 1) * powerOfTwo(whole - (whole >> 1));
  return isNan(a) ? kCanonicalNan : result;
}

float log2(float a) {
  const bool isDenormal = a < 0x1p-126F;
  const uint32_t bits = toBits(a * (isDenormal ? 0x1p23F : 1.0F));
  // Takes out the power of two that leaves a factor between 1/sqrt(2) and sqrt(2), and sums the series of 2 atanh(s).
  const int32_t exponent = static_cast<int32_t>(bits - toBits(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const auto factor = std::bit_cast<float>(bits - (static_cast<uint32_t>(exponent) << 23));
  const float s = (factor - 1) / (factor + 1);
  const float series = std::apply([&](auto... each) { return polynomial(s * s, each...); }, kLogarithmSeries);
  const float result = std::fma(s, series, static_cast<float>(exponent - (isDenormal ? 23 : 0)));
  const float positive = a < INFINITY ? result : INFINITY;
  const float other = a == 0 ? -INFINITY : kCanonicalNan;
  return a > 0 ? positive : other;
}

/// The sine of `a` plus `phase` turns.
float sine(float a, double phase) {
  const double turns = a * (std::numbers::inv_pi / 2) + phase;
  const double within = turns - std::nearbyint(turns);
  const double x = 2 * std::numbers::pi * (std::abs(within) > 0.25 ? std::copysign(0.5, within) - within : within);
  const double series = std::apply([&](auto... each) { return polynomial(x * x, each...); }, kSineSeries);
  return withGpuNan(static_cast<float>(x * series));
}

float tanh(float a) {
  const float size = std::abs(a);
  const float near = size * polynomial(a * a, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  const float far = 1 - 2 / (exp2(2 * std::numbers::log2e_v<float> * size) + 1);
  return withGpuNan(std::copysign(size < 0.25F ? near : far, a));
}

/// `div.approx` multiplies by a reciprocal, which is flushed when the divisor is this large.
float divideQuickly(float a, float b) {
  const float size = std::abs(b);
  return withGpuNan(a / (size > 0x1p126F ? b * INFINITY : b));
}

void emitTranscendental(Decoder& d, Slot result, Slot source, bool flushes) {
  const auto emit = [&](auto meaning) { emitLanewise(d, result, meaning, source); };
  const float tiny = flushes ? 0x1p-126F : 0;
  const auto flush = [tiny](float a) { return std::abs(a) < tiny ? std::copysign(0.0F, a) : a; };
  switch (d.opcode()) {
    case Opcode::Ex2:
      return flushes ? emit([](float a) { return flushDenormal(exp2(a)); }) : emit([](float a) { return exp2(a); });
    case Opcode::Lg2: return emit([flush](float a) { return log2(flush(a)); });
    case Opcode::Sin:
      return emit([flush](float a) {
        const float value = sine(a, 0);
        return flush(a) == 0 ? flush(a) : value;
      });
    case Opcode::Cos: return emit([](float a) { return sine(a, 0.25); });
    case Opcode::Tanh: return emit([](float a) { return tanh(a); });
    default: Decoder::unsupported();
  }
}

void decodeSingle(Decoder& d, bool isFull, bool flushes) {
  const auto defineFlushed = [&](auto meaning) { inFloatMode(d, {.flushes = flushes}, [&] { define(d, meaning); }); };
  switch (d.opcode()) {
    case Opcode::Rcp: return defineFlushed([](float a) { return withGpuNan(1 / a); });
    case Opcode::Sqrt: return defineFlushed([](float a) { return withGpuNan(std::sqrt(a)); });
    case Opcode::Rsqrt: return defineFlushed([](float a) { return withGpuNan(static_cast<float>(1 / std::sqrt(a))); });
    case Opcode::Div:
      if (isFull) return defineFlushed([](float a, float b) { return withGpuNan(a / b); });
      return defineFlushed([](float a, float b) { return divideQuickly(a, b); });
    default: return emitTranscendental(d, destinationAs<float>(d), sourceAs<float>(d, 1), flushes);
  }
}

/// The `.ftz` forms read and write only the upper word.
double upperWord(double a) {
  const uint64_t bits = toBits(a) & 0xffff'ffff'0000'0000;
  const uint64_t kept = (bits & 0x7ff0'0000'0000'0000) == 0 ? bits & kSignBit<double> : bits;
  return std::bit_cast<double>(isNan(std::bit_cast<double>(kept)) ? 0x7fff'ffff'0000'0000 : kept);
}

void decodeDouble(Decoder& d, bool flushes) {
  if (d.opcode() == Opcode::Rcp && flushes) return define(d, [](double a) { return upperWord(1 / upperWord(a)); });
  if (d.opcode() != Opcode::Rsqrt) Decoder::unsupported();
  if (flushes) return define(d, [](double a) { return upperWord(1 / std::sqrt(upperWord(a))); });
  define(d, [](double a) { return 1 / std::sqrt(a); });
}

void decodeHalves(Decoder& d, bool flushes) {
  const NarrowFormat format = formatOf(d.type());
  const Slot source = d.source(d.operand(1), d.type());
  std::vector<Slot> results;
  for (unsigned part = 0; part < ptx::bitsOf(d.type()) / format.bits(); ++part) {
    results.push_back(widenPart(d, format, source, part));
    emitTranscendental(d, results.back(), results.back(), flushes);
  }
  emitNarrowing(d, format, destinationAs<uint32_t>(d), results);
}

}  // namespace

void decodeApproximation(Decoder& d) {
  const bool isFull = d.requireOneOf({"approx", "full"}) == 1;
  const bool flushes = d.take("ftz");
  if (d.type() == ptx::Type::F32) return decodeSingle(d, isFull, flushes);
  return d.type() == ptx::Type::F64 ? decodeDouble(d, flushes) : decodeHalves(d, flushes);
}

}  // namespace cudaemu::emulator
