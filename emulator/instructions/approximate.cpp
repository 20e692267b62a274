// The `.approx` and `.full` instructions. Each is one fixed sequence of IEEE operations, so all CPUs agree.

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
  const float above = a > -160.0F ? a : -160.0F;
  const float x = above < 130.0F ? above : 130.0F;
  constexpr float kShifter = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const float shifted = x + kShifter;
  const auto whole = static_cast<int32_t>(toBits(shifted) - toBits(kShifter));
  const float power = polynomial(x - (shifted - kShifter), 1.5252734e-5F, 1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F,
                                 5.5504109e-2F, 2.4022651e-1F, 6.9314718e-1F, 1.0F);
  // In two steps, so that only the last can overflow or give a denormal.
  const float result = power * powerOfTwo(whole >> 1) * powerOfTwo(whole - (whole >> 1));
  return isNan(a) ? kCanonicalNan : result;
}

}  // namespace

void decodeApproximation(Decoder& d) {
  if (d.type() != ptx::Type::F32) Decoder::unsupported();
  d.requireOneOf({"approx", "full"});
  const bool flushes = d.take("ftz");
  if (d.opcode() == Opcode::Ex2) {
    return flushes ? define(d, [](float a) { return flushDenormal(exp2(a)); })
                   : define(d, [](float a) { return exp2(a); });
  }
  inFloatMode(d, {.flushes = flushes}, [&] {
    switch (d.opcode()) {
      case Opcode::Rcp: return define(d, [](float a) { return withGpuNan(1 / a); });
      case Opcode::Sqrt: return define(d, [](float a) { return withGpuNan(std::sqrt(a)); });
      case Opcode::Rsqrt: return define(d, [](float a) { return withGpuNan(1 / std::sqrt(a)); });
      default: Decoder::unsupported();
    }
  });
}

}  // namespace cudaemu::emulator
