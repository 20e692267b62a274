// The arithmetic of Blackwell's tensor cores. The terms are exact and not normalised. They and the accumulator are
// aligned to the largest exponent among those that are not zero, each is cut toward zero, and all are added at once.

#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

using Doubles = PerLane<double>;
using Exponents = PerLane<int16_t>;

constexpr int16_t kLeastAlignment = -133;

int fractionBitsOf(const DotRule& rule) { return rule.group == 1 ? 25 : 35; }
double twoToThe(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52); }

template <bool IsF16>
Factor addendOf(const DotRule& rule, uint32_t word) {
  const float value = !rule.accumulates ? 0 : IsF16 ? kF16.widen(word) : std::bit_cast<float>(word);
  const int exponent = std::max(static_cast<int>(toBits(value) >> 23 & 0xff) - 127, IsF16 ? -14 : -126);
  return {value * twoToThe(-rule.scaleDown),
          value == 0 ? Factor::kOfZero : static_cast<int16_t>(exponent - rule.scaleDown)};
}

/// To the nearest f16, or else toward zero. It is never -0.
template <bool IsF16>
uint32_t roundedSum(double sum) {
  const auto nearest = static_cast<float>(sum);
  const bool wentOut = std::abs(nearest) > std::abs(sum) && std::abs(sum) < 0x1p128;
  const uint32_t cut = toBits(nearest) - (wentOut ? 1 : 0);
  if constexpr (IsF16) {
    const uint32_t half = kF16.narrow(std::bit_cast<float>(cut | (nearest != sum ? 1 : 0)));
    return half == 0x8000 ? 0 : half;
  }
  return cut << 1 == 0 ? 0 : cut;
}

/// The plain twin of `addFinite`, for any values.
template <bool IsF16>
[[gnu::noinline]] uint32_t addToRow(const DotRule& rule, const DotRows& rows, const Factor* column, unsigned row,
                                    uint32_t word) {
  std::array<Factor, kDeepestDot + 1> terms{addendOf<IsF16>(rule, word)};
  for (unsigned k = 0; k < rule.depth; ++k) {
    if (rows.exponents[k][row] == Factor::kOfAbsent) continue;
    Factor& term = terms[1 + k / rule.group];
    term = {term.value + rows.values[k][row] * column[k].value,
            static_cast<int16_t>(rows.exponents[k][row] + column[k].exponent)};
  }
  double plain = 0;
  int largest = kLeastAlignment;
  for (const Factor& term : terms) {
    plain += term.value;
    if (term.value != 0) largest = std::max<int>(largest, term.exponent);
  }
  if (!std::isfinite(plain))
    return IsF16 ? kF16.narrow(static_cast<float>(plain)) : toBits(withGpuNan(static_cast<float>(plain)));
  const int unit = largest - fractionBitsOf(rule);
  double sum = 0;
  for (const Factor& term : terms) sum += std::trunc(term.value * twoToThe(-unit));
  return roundedSum<IsF16>(sum * twoToThe(unit));
}

/// Compilers make no vectors of `trunc`.
double cutWide(double value) {
  const double size = std::abs(value);
  const double nearest = size + 0x1p52 - 0x1p52;
  return std::copysign(nearest - (nearest > size ? 1 : 0), value);
}

/// The exact sums of the products from `first` to `end`.
Doubles sumsOf(const DotRows& rows, const Factor* column, unsigned first, unsigned end) {
  Doubles sums{};
  for (unsigned k = first; k < end; ++k) {
    for (unsigned row = 0; row < kWarpSize; ++row) sums[row] += rows.values[k][row] * column[k].value;
  }
  return sums;
}

template <bool IsF16>
[[gnu::flatten]] void addFinite(const DotRule& rule, const DotRows& rows, const Factor* column,
                                uint32_t* __restrict words) {
  Doubles sums;
  Exponents largest;
  for (unsigned row = 0; row < kWarpSize; ++row) {
    const Factor addend = addendOf<IsF16>(rule, words[row]);
    sums[row] = addend.value;
    largest[row] = std::max(addend.exponent, kLeastAlignment);
  }
  std::array<Doubles, 4> groups;
  const unsigned groupCount = rule.group == 1 ? 0 : rule.depth / rule.group;
  for (unsigned n = 0; n < groupCount; ++n) {
    groups[n] = sumsOf(rows, column, n * rule.group, (n + 1) * rule.group);
    Exponents own = rows.exponents[size_t{n} * rule.group];
    for (unsigned k = 1; k < 8; ++k) {  // A sparse row has some of any eight.
      for (unsigned row = 0; row < kWarpSize; ++row)
        own[row] = std::max(own[row], rows.exponents[n * rule.group + k][row]);
    }
    for (unsigned row = 0; row < kWarpSize; ++row) {
      const auto exponent = static_cast<int16_t>(own[row] + column[size_t{n} * rule.group].exponent);
      largest[row] = std::max(largest[row], groups[n][row] == 0 ? Factor::kOfZero : exponent);
    }
  }
  for (unsigned k = 0; k < rule.depth && groupCount == 0; ++k) {
    for (unsigned row = 0; row < kWarpSize; ++row)
      largest[row] = std::max(largest[row], static_cast<int16_t>(rows.exponents[k][row] + column[k].exponent));
  }
  Doubles scales;
  const int fractionBits = fractionBitsOf(rule);
  for (unsigned row = 0; row < kWarpSize; ++row) {
    scales[row] = twoToThe(fractionBits - largest[row]);
    sums[row] = cutWide(sums[row] * scales[row]);
  }
  for (unsigned n = 0; n < groupCount; ++n) {
    for (unsigned row = 0; row < kWarpSize; ++row) sums[row] += cutWide(groups[n][row] * scales[row]);
  }
  for (unsigned first = 0; first < rule.depth && groupCount == 0; first += 8) {
    PerLane<int32_t> part{};  // A product has at most 27 bits.
    for (unsigned k = first; k < first + 8; ++k) {
      for (unsigned row = 0; row < kWarpSize; ++row)
        part[row] += static_cast<int32_t>(rows.values[k][row] * column[k].value * scales[row]);
    }
    for (unsigned row = 0; row < kWarpSize; ++row) sums[row] += part[row];
  }
  for (unsigned row = 0; row < kWarpSize; ++row)
    words[row] = roundedSum<IsF16>(sums[row] * twoToThe(largest[row] - fractionBits));
}

template <bool IsF16>
void addFloats(const DotRule& rule, const DotRows& rows, const Factor* column, uint32_t* words) {
  constexpr uint32_t kInfinity = IsF16 ? kF16.infinity() : 0x7f800000;
  unsigned oddities = rows.isFinite && !simd::kIsPortable ? 0 : 1;
  for (unsigned k = 0; k < rule.depth; ++k) oddities += std::isfinite(column[k].value) ? 0 : 1;
  for (unsigned row = 0; row < kWarpSize && rule.accumulates; ++row) oddities += (~words[row] & kInfinity) == 0 ? 1 : 0;
  if (oddities == 0) return addFinite<IsF16>(rule, rows, column, words);
  for (unsigned row = 0; row < kWarpSize; ++row) words[row] = addToRow<IsF16>(rule, rows, column, row, words[row]);
}

void addIntegers(const DotRule& rule, const DotRows& rows, const Factor* column, uint32_t* words) {
  const Doubles sums = sumsOf(rows, column, 0, rule.depth);
  for (unsigned row = 0; row < kWarpSize; ++row) {
    const int64_t sum =
        static_cast<int32_t>(sums[row]) + int64_t{rule.accumulates ? static_cast<int32_t>(words[row]) : 0};
    words[row] = static_cast<uint32_t>(rule.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
  }
}

}  // namespace

void addDots(const DotRule& rule, const DotRows& rows, const Factor* column, uint32_t* accumulators) {
  if (rule.sum == ptx::Type::S32) return addIntegers(rule, rows, column, accumulators);
  rule.sum == ptx::Type::F16 ? addFloats<true>(rule, rows, column, accumulators)
                             : addFloats<false>(rule, rows, column, accumulators);
}

}  // namespace cudaemu::emulator
