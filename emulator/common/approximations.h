#pragma once

#include <array>
#include <numbers>

// The constants of the `.approx` instructions, which both engines compute by the same steps.

namespace cudaemu::emulator {
namespace exponential {

inline constexpr float kLeast = -160;
inline constexpr float kMost = 130;
/// Adding it leaves the nearest integer in the low bits.
inline constexpr float kShifter = 0x1.8p23F;
/// 2^x for x within a half of zero, from the highest power down.
inline constexpr std::array<float, 8> kCoefficients{1.5252734e-5F,
                                                    1.5403530e-4F,
                                                    1.3333558e-3F,
                                                    9.6181291e-3F,
                                                    5.5504109e-2F,
                                                    2.4022651e-1F,
                                                    std::numbers::ln2_v<float>,
                                                    1.0F};

}  // namespace exponential

/// Of 2 atanh(s) / (s ln 2), in powers of s * s from the highest down.
inline constexpr std::array kLogarithmSeries{0.32059890F, 0.41219858F, 0.57707802F, 0.96179669F, 2.8853901F};
/// Of sin(x) / x, likewise.
inline constexpr std::array kSineSeries{1 / 6227020800.0, -1 / 39916800.0, 1 / 362880.0, -1 / 5040.0,
                                        1 / 120.0,        -1 / 6.0,        1.0};

}  // namespace cudaemu::emulator
