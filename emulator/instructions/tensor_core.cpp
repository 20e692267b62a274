// The arithmetic of an H100's tensor cores, as recorded. The products are exact and not normalised. They and C are
// aligned to the largest exponent among those that are not zero, each is cut toward zero, and all are added at once.

#include "emulator/instructions/tensor_core.h"

namespace cudaemu::emulator {
namespace {

using ptx::Type;
using simd::kWidth;
using simd::Truths;
using simd::Words;
using Plane = TensorCore::Plane;
using Floats = float __attribute__((vector_size(sizeof(Words))));
using Shorts = int16_t __attribute__((vector_size(sizeof(Words))));

// Exponents that stand for zero and for what is not finite. Any sum of two keeps its class; 0 * Inf counts as the
// latter.
constexpr int16_t kOfZero = -400;
constexpr int16_t kOfNonFinite = 1000;
constexpr int32_t kLeastOfProduct = -2 * 126;

/// A denormal has the exponent `least`.
int32_t exponentOf(float value, int32_t least) {
  const auto field = static_cast<int32_t>(toBits(value) >> 23 & 0xff);
  const int32_t finite = field - 127 > least ? field - 127 : least;
  return field == 0xff ? kOfNonFinite : value == 0 ? kOfZero : finite;
}

int32_t leastExponentOf(NarrowFormat format) { return static_cast<int32_t>(format.leastExponent()) - 127; }

Shorts maximum(Shorts a, Shorts b) { return a > b ? a : b; }

/// Both halves of each word, as f32.
template <NarrowFormat Format>
std::array<Words, 2> widenBoth(Words words) {
  if constexpr (Format == kBf16) return {words << 16, words & 0xffff0000};
  if constexpr (Format == kF16 && !simd::kIsPortable) return simd::widenHalves(words);
  std::array<Words, 2> values;
  for (unsigned n = 0; n < 2 * kWidth; ++n) values[n % 2][n / 2] = toBits(Format.widen(words[n / 2] >> n % 2 * 16));
  return values;
}

/// `unpack` for the 16-bit formats, which takes both elements of a word at once.
template <NarrowFormat Format>
void unpackHalves(const Register& first, const Register* second, uint32_t sign, Plane* planes) {
  constexpr auto kBias = static_cast<int16_t>(128 - Format.leastExponent());
  for (unsigned lane = 0; lane < kWarpSize; lane += kWidth) {
    const auto unpackRows = [&](const Register& rows, unsigned half) {
      const Words words = simd::load(&rows[lane]) ^ (sign | sign >> 16);
      const std::array<Words, 2> values = widenBoth<Format>(words);
      for (unsigned element = 0; element < 2; ++element)
        simd::store(&planes[element].values[half][lane], values[element]);
      const auto size = Shorts(words & 0x7fff7fff);
      const Shorts finite = maximum(size >> Format.fractionBits, Shorts{} + 1) - kBias;
      return Words(size == 0 ? kOfZero : size >= static_cast<int16_t>(Format.infinity()) ? kOfNonFinite : finite);
    };
    const Words low = unpackRows(first, 0);
    const Words high = second == nullptr ? low : unpackRows(*second, 1);
    simd::store(&planes[0].exponents[lane], (low & 0xffff) | high << 16);
    simd::store(&planes[1].exponents[lane], low >> 16 | (high & 0xffff0000));
  }
}

/// `first` holds the rows of half 0, or B. `second` holds those of half 1, and is null for B.
template <NarrowFormat Format>
[[gnu::noinline, gnu::flatten]] void unpack(const Register& first, const Register* second, int32_t least, uint32_t sign,
                                            Plane* planes) {
  constexpr unsigned kBits = Format == kTf32 ? 32 : Format.bits();
  const auto widen = [&](const Register& words, unsigned shift, float* __restrict values) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane] = std::bit_cast<float>(toBits(Format.widen(words[lane] >> shift)) ^ sign);
  };
  for (unsigned element = 0; element < 32 / kBits; ++element) {
    Plane& plane = planes[element];
    const unsigned shift = (element + 1) * kBits - Format.bits();
    auto* exponents = reinterpret_cast<uint32_t*>(plane.exponents.data());
    widen(first, shift, plane.values[0].data());
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const auto exponent = static_cast<uint32_t>(exponentOf(plane.values[0][lane], least));
      exponents[lane] = (exponent & 0xffff) | exponent << 16;
    }
    if (second == nullptr) continue;
    widen(*second, shift, plane.values[1].data());
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      exponents[lane] = (exponents[lane] & 0xffff) | static_cast<uint32_t>(exponentOf(plane.values[1][lane], least))
                                                         << 16;
  }
}

/// Returns how many planes a block makes. `mma` widens 8-bit floats to f16, which normalises those of e4m3.
unsigned unpackAs(Type type, const Multiplication& how, const Register& first, const Register* second, Plane* planes) {
  const uint32_t sign = how.negates && second != nullptr ? kSignBit<float> : 0;
  switch (type) {
    case Type::F16: unpackHalves<kF16>(first, second, sign, planes); return 2;
    case Type::BF16: unpackHalves<kBf16>(first, second, sign, planes); return 2;
    case Type::TF32: unpack<kTf32>(first, second, leastExponentOf(kTf32), sign, planes); return 1;
    case Type::E5M2: unpack<kE5m2>(first, second, leastExponentOf(kE5m2), sign, planes); return 4;
    default: unpack<kE4m3>(first, second, leastExponentOf(how.isWarpgroup ? kE4m3 : kF16), sign, planes); return 4;
  }
}

/// B is rearranged so that the four lanes of a group find their words for one k and c side by side, at 8t + 4c.
void rearrange(const Register& b, Register& result) {
  const auto* from = reinterpret_cast<const simd::Eight*>(b.data());
  std::array rows{from[0], from[1], from[2], from[3]};
  simd::transposeQuads(rows);  // One for each c.
  for (unsigned n = 0; n < 4; ++n) reinterpret_cast<simd::Eight*>(result.data())[n] = rows[n];
}

/// Word `t` of each group of four lanes, in all four.
Words ofA(const void* lanes, unsigned t) { return simd::spreadInFours(simd::load(lanes), t); }
Words ofB(const void* rearrangedLanes, unsigned t, unsigned c) {
  return simd::repeatFour(static_cast<const uint32_t*>(rearrangedLanes) + size_t{8} * t + size_t{4} * c);
}

using FloatAccumulators = std::array<PerLane<float>, 4>;

/// One sum of the hardware, over some planes.
struct Summation {
  std::array<const Plane*, 16> a;
  std::array<const Plane*, 16> b;
  std::array<const Register*, 16> present;  ///< Of half 0, with that of half 1 after it. Null if A is dense.
  std::array<uint8_t, 16> presentBit;
  unsigned count = 0;
  int32_t fractionBits = 25;
  bool givesF16 = false;  ///< The result is rounded to nearest f16. Otherwise it is cut toward zero.
  int32_t leastOfC = -126;

  uint32_t resultMask() const { return fractionBits < 23 && !givesF16 ? ~0U << (23 - fractionBits) : ~0U; }

  /// The plain twin of `addVector`, for any values.
  [[gnu::noinline, gnu::cold]] float addLane(unsigned n, unsigned lane, float c) const {
    std::array<double, 65> terms;
    unsigned used = 0;
    int32_t largest = exponentOf(c, leastOfC);
    double plain = terms[used++] = c;
    for (unsigned k = 0; k < 4 * count; ++k) {
      const unsigned inA = lane / 4 * 4 + k % 4;
      const unsigned inB = k % 4 * 8 + n % 2 * 4 + lane % 4;
      if (present[k / 4] != nullptr && (present[k / 4][n / 2][inA] >> presentBit[k / 4] & 1) == 0) continue;
      plain += terms[used++] = double{a[k / 4]->values[n / 2][inA]} * b[k / 4]->values[0][inB];
      largest = std::max(largest, a[k / 4]->exponents[inA][n / 2] + b[k / 4]->exponents[inB][0]);
    }
    if (!std::isfinite(plain)) return withGpuNan(static_cast<float>(plain));
    const int32_t unit = std::max(largest, -133) - fractionBits;
    double sum = 0;
    for (const double term : std::span(terms.data(), used)) sum += std::trunc(std::ldexp(term, -unit));
    sum = std::ldexp(sum, unit);
    if (std::abs(sum) >= 0x1p128) return static_cast<float>(sum);
    const auto nearest = static_cast<float>(sum);
    const uint32_t cut = toBits(nearest) - (std::abs(nearest) > std::abs(sum) ? 1 : 0);
    if (cut << 1 == 0) return 0;
    return std::bit_cast<float>((cut | (givesF16 && nearest != sum ? 1 : 0)) & resultMask());
  }

  /// Updates one vector of lanes in all four accumulators.
  [[gnu::always_inline]] void addVector(unsigned first, FloatAccumulators& accumulators) const {
    std::array<Shorts, 2> ofProducts{Shorts{} + kOfZero, Shorts{} + kOfZero};
    for (unsigned p = 0; p < count; ++p) {
#pragma GCC unroll 8
      for (unsigned n = 0; n < 8; ++n) {
        const Shorts sum =
            Shorts(ofA(&a[p]->exponents[first], n / 2)) + Shorts(ofB(b[p]->exponents.data(), n / 2, n % 2));
        ofProducts[n % 2] = maximum(sum, ofProducts[n % 2]);
      }
    }
    std::array<Truths, 4> largest;
    std::array<Floats, 4> scale;
    std::array<std::array<Words, 4>, 2> sums{};  // Only the last addition can overflow.
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) {
      const auto c = Floats(simd::load(&accumulators[n][first]));
      const Truths own = Truths(Words(c) >> 23 & 0xff) - 127;
      const Truths ofC = c == 0 ? kOfZero : own > leastOfC ? own : leastOfC;
      const Truths other = Truths(Words(ofProducts[n % 2]) << (n < 2 ? 16 : 0)) >> 16;
      largest[n] = ofC > other ? ofC : other;
      largest[n] = largest[n] < kLeastOfProduct ? 0 : largest[n];
      scale[n] = Floats(Words(127 + fractionBits - largest[n]) << 23);
      sums[0][n] = Words(__builtin_convertvector(c * scale[n], Truths));
    }
    const auto addPlane = [&](unsigned p, std::array<Words, 4>& into) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (unsigned i = 0; i < 16; ++i) {
        const unsigned n = i % 4;
        const Floats product =
            Floats(ofA(&a[p]->values[n / 2][first], i / 4)) * Floats(ofB(b[p]->values[0].data(), i / 4, n % 2));
        into[n] += Words(__builtin_convertvector(product * scale[n], Truths));
        simd::keepInRegister(into[n]);  // Or GCC reorders the additions into a tree, and runs out of registers.
      }
    };
    for (unsigned p = 0; p < count / 2; ++p) addPlane(p, sums[0]);
    for (unsigned p = count / 2; p < count; ++p) addPlane(p, sums[1]);
    std::array<Floats, 4> results;
    Words hazards{};  // The top bit marks a lane whose sum may overflow, or whose scale is out of range.
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) {
      const auto sum = Truths(sums[0][n] + sums[1][n]);
      const Words size = sum < 0 ? -Words(sum) : Words(sum);
      // Without the bit after its first 24, a number's nearest f32 is the one toward zero.
      const Floats cut = __builtin_convertvector(Truths(size & ~(size >> 24)), Floats);
      Words bits = (Words(cut) & resultMask()) | (Words(sum) & kSignBit<float>);
      if (givesF16) bits |= Words(Words(__builtin_convertvector(cut, Truths)) != size) & 1;
      results[n] = Floats(bits) * Floats((254U << 23) - Words(scale[n]));
      hazards |=
          (sums[0][n] + (1U << 30)) | (sums[1][n] + (1U << 30) - 1) | Words(largest[n] + 100) | Words(120 - largest[n]);
    }
    for (const unsigned lane : LanesOf{simd::toMask(Truths(hazards) < 0)}) {
      for (unsigned n = 0; n < 4; ++n) results[n][lane] = addLane(n, first + lane, accumulators[n][first + lane]);
    }
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; ++n) simd::store(&accumulators[n][first], Words(results[n]));
  }

  void add(FloatAccumulators& accumulators) const {
    for (unsigned first = 0; first < kWarpSize; first += kWidth) addVector(first, accumulators);
    if (!givesF16) return;
    for (PerLane<float>& values : accumulators) {
      for (float& value : values) value = kF16.widen(kF16.narrow(value)) + 0.0F;  // Never -0.
    }
  }
};

/// Element `n` of each word, extended.
Truths fieldOf(Words words, unsigned n, unsigned bits, bool isSigned) {
  const Words top = words << (32 - (n + 1) * bits);
  return isSigned ? Truths(top) >> (32 - bits) : Truths(top >> (32 - bits));
}

Truths countBits(Words words) {
  words -= words >> 1 & 0x55555555;
  words = (words & 0x33333333) + (words >> 2 & 0x33333333);
  return Truths(((words + (words >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24);
}

}  // namespace

TensorCore::TensorCore(const Multiplication& multiplication, Inputs a, const Register* metadata, unsigned selector)
    : how_(multiplication), isSparse_(metadata != nullptr) {
  if (isSparse_) expand(a, *metadata, selector);
  for (unsigned n = 0; n < 2 * how_.blocks; ++n) a_[n] = isSparse_ ? &expanded_[n] : a[n * how_.halves / 2];
  if (how_.d == Type::S32) return;
  Plane* next = planes_.data();
  for (size_t j = 0; j < how_.blocks; ++j) next += unpackAs(how_.a, how_, *a_[2 * j], a_[2 * j + 1], next);
}

/// Two bits of metadata place each unit among four. A tf32 is two units of 16 bits, and two 4-bit integers are one
/// of 8.
void TensorCore::expand(Inputs a, const Register& metadata, unsigned selector) {
  const unsigned bits = ptx::bitsOf(how_.a) >= 16 ? 16 : 8;
  const unsigned perWord = 32 / bits;
  const uint32_t mask = (1U << bits) - 1;
  expanded_ = present_ = {};
  for (unsigned n = 0; n < how_.blocks; ++n) {
    const MetadataField field = metadataFieldOf(how_, selector, n);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t indices = metadata[lane / 4 * 4 + field.holder] >> field.first;
      for (unsigned unit = lane % 4 * perWord; unit < (lane % 4 + 1) * perWord; ++unit) {
        const unsigned place = unit / 2 * 4 + (indices >> 2 * unit & 3);
        const unsigned word = place / perWord;
        const unsigned target = n / 2 * 4 + word / 4 * 2 + n % 2;
        const unsigned shift = place % perWord * bits;
        expanded_[target][lane / 4 * 4 + word % 4] |= ((*a[n])[lane] >> unit % perWord * bits & mask) << shift;
        present_[target][lane / 4 * 4 + word % 4] |= mask << shift;
      }
    }
  }
}

TensorCore::Columns::Columns(const Multiplication& how, Inputs b) {
  for (size_t j = 0; j < how.blocks; ++j) rearrange(*b[j], words[j]);
  for (size_t j = 0; j < how.blocks && how.d != Type::S32; ++j)
    planesPerBlock = unpackAs(how.b, how, words[j], nullptr, &planes[j * planesPerBlock]);
}

void TensorCore::multiplyIntegers(const Register* b, Inputs c, Accumulators& d) const {
  const unsigned bits = ptx::bitsOf(how_.a);
  const bool isSignedA = ptx::isSigned(how_.a);
  const bool isSignedB = ptx::isSigned(how_.b);
  for (unsigned n = 0; n < 2 * how_.halves; ++n) {
    for (unsigned first = 0; first < kWarpSize; first += kWidth) {
      Truths sum{};
      for (unsigned k = 0; k < 4 * how_.blocks; ++k) {
        const Words x = ofA(&(*a_[k / 4 * 2 + n / 2])[first], k % 4);
        const Words y = ofB(b[k / 4].data(), k % 4, n % 2);
        if (bits == 1) sum += countBits(how_.xors ? x ^ y : x & y);
        for (unsigned e = 0; bits > 1 && e * bits < 32; ++e)
          sum += fieldOf(x, e, bits, isSignedA) * fieldOf(y, e, bits, isSignedB);
      }
      const Words before = simd::load(&(*c[n])[first]);
      const Words total = before + Words(sum);
      const Truths overflowed = Truths((before ^ total) & (Words(sum) ^ total)) < 0;
      simd::store(&d[n][first], how_.saturates ? overflowed ? (before >> 31) + INT32_MAX : total : total);
    }
  }
}

void TensorCore::multiplyFloats(const Columns& b, Inputs c, Accumulators& d) const {
  const unsigned perBlock = b.planesPerBlock;
  auto& values = reinterpret_cast<FloatAccumulators&>(d);
  for (unsigned n = 0; n < 4; ++n) {
    if (how_.c != Type::F16) copyLanes(&values[n], c[n]);
    for (unsigned lane = 0; how_.c == Type::F16 && lane < kWarpSize; ++lane)
      values[n][lane] = kF16.widen((*c[n / 2])[lane] >> n % 2 * 16);
  }
  const auto addElements = [&](unsigned begin, unsigned end, FloatAccumulators& into) {
    Summation summation;
    summation.fractionBits = perBlock == 4 && how_.isWarpgroup ? 13 : 25;
    summation.givesF16 = how_.d == Type::F16;
    summation.leastOfC = how_.c == Type::F16 ? leastExponentOf(kF16) : -126;
    for (size_t j = 0; j < how_.blocks; ++j) {
      for (unsigned element = begin; element < end; ++element, ++summation.count) {
        summation.a[summation.count] = &planes_[j * perBlock + element];
        summation.b[summation.count] = &b.planes[j * perBlock + element];
        summation.present[summation.count] = isSparse_ ? &present_[2 * j] : nullptr;
        summation.presentBit[summation.count] = static_cast<uint8_t>(element * 32 / perBlock);
      }
    }
    summation.add(into);
  };
  if (perBlock < 4 || how_.isWarpgroup) {
    addElements(0, perBlock, values);
  } else {  // `mma` has no 8-bit floats in hardware: it makes two sums in f16, and then adds C.
    FloatAccumulators product{};
    addElements(0, 2, product);
    addElements(2, 4, product);
    for (unsigned n = 0; n < 4; ++n) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        values[n][lane] = withGpuNan(values[n][lane] + product[n][lane]);
    }
  }
  for (size_t h = 0; how_.d == Type::F16 && h < 2; ++h) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      d[h][lane] = kF16.narrow(values[2 * h][lane]) | kF16.narrow(values[2 * h + 1][lane]) << 16;
  }
}

}  // namespace cudaemu::emulator
