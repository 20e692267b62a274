#pragma once

#include <immintrin.h>

#include <cstring>

#include "emulator/common/lanes.h"

// The few vector operations that a compiler does not find by itself. This is the only file that knows the SIMD build.

namespace cudaemu::emulator::simd {

#ifdef __AVX2__
#define CUDAEMU_HAS_MASKED_VECTORS  // `loadSome`, `storeSome` and `isZero`.
#endif

#if defined(__AVX512F__)
inline constexpr unsigned kWidth = 16;
inline constexpr const char* kName = "avx512";
#elif defined(__AVX2__)
inline constexpr unsigned kWidth = 8;
inline constexpr const char* kName = "avx2";
#else
inline constexpr unsigned kWidth = 4;
inline constexpr const char* kName = "portable";
#endif

/// Without gathers and permutes, loads and stores go lane by lane.
inline constexpr bool kIsPortable = kWidth == 4;
inline constexpr unsigned kVectors = kWarpSize / kWidth;
inline constexpr Mask kVectorLanes = laneBit(kWidth) - 1;

using Words = uint32_t __attribute__((vector_size(4 * kWidth)));
/// What a comparison gives: all ones or zero in each element.
using Truths = int32_t __attribute__((vector_size(4 * kWidth)));

inline Words load(const void* from) {
  Words words;
  std::memcpy(&words, from, sizeof words);
  return words;
}

inline void store(void* to, Words words) { std::memcpy(to, &words, sizeof words); }
inline Words splat(uint32_t value) { return Words{} + value; }
/// The compiler may not move arithmetic across it.
[[gnu::always_inline]] inline void keepInRegister(Words& words) { asm("" : "+x"(words)); }
inline Words minimum(Words a, Words b) { return a < b ? a : b; }

#if defined(__AVX512F__)

inline Words iota() { return Words{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}; }
inline Words repeatFour(const void* from) {
  return Words(_mm512_maskz_broadcast_i32x4(0xffff, _mm_loadu_si128(static_cast<const __m128i*>(from))));
}
/// Word `n` of each four, in all four.
inline Words spreadInFours(Words words, unsigned n) {
  return Words(_mm512_maskz_permutevar_ps(0xffff, __m512(words), __m512i(splat(n))));
}
/// The low f16 of each word as f32, and the high one.
inline std::array<Words, 2> widenHalves(Words words) {
  const auto widen = [](Words low) {
    return Words(_mm512_maskz_cvtph_ps(0xffff, _mm512_maskz_cvtepi32_epi16(0xffff, __m512i(low))));
  };
  return {widen(words), widen(words >> 16)};
}
inline Mask toMask(Truths truths) { return _mm512_movepi32_mask(__m512i(truths)); }
inline Words evens(Words a, Words b) {
  return Words(_mm512_permutex2var_epi32(__m512i(a), __m512i(iota() * 2), __m512i(b)));
}
inline Words odds(Words a, Words b) {
  return Words(_mm512_permutex2var_epi32(__m512i(a), __m512i(iota() * 2 + 1), __m512i(b)));
}
inline Words permute(Words table, Words indices) {
  return Words(_mm512_maskz_permutexvar_epi32(0xffff, __m512i(indices), __m512i(table)));
}
inline Words gather(const void* base, Words offsets) {
  return Words(_mm512_mask_i32gather_epi32(__m512i{}, 0xffff, __m512i(offsets), base, 1));
}
inline Words select(Mask mask, Words a, Words b) {
  return Words(_mm512_mask_blend_epi32(static_cast<__mmask16>(mask), __m512i(b), __m512i(a)));
}
inline Words selectPairs(Mask mask, Words a, Words b) {
  return Words(_mm512_mask_blend_epi64(static_cast<__mmask8>(mask), __m512i(b), __m512i(a)));
}
inline bool isZero(Words words) { return _mm512_test_epi32_mask(__m512i(words), __m512i(words)) == 0; }
inline Words loadSome(const void* from, Mask mask) {
  return Words(_mm512_maskz_loadu_epi32(static_cast<__mmask16>(mask), from));
}
inline void storeSome(void* to, Mask mask, Words words) {
  _mm512_mask_storeu_epi32(to, static_cast<__mmask16>(mask), __m512i(words));
}

#elif defined(__AVX2__)

inline Words iota() { return Words{0, 1, 2, 3, 4, 5, 6, 7}; }
inline Words repeatFour(const void* from) {
  return Words(_mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(from))));
}
inline Words spreadInFours(Words words, unsigned n) {
  const auto all = __m256i(words);
  return Words(n == 0   ? _mm256_shuffle_epi32(all, 0x00)
               : n == 1 ? _mm256_shuffle_epi32(all, 0x55)
               : n == 2 ? _mm256_shuffle_epi32(all, 0xaa)
                        : _mm256_shuffle_epi32(all, 0xff));
}
inline std::array<Words, 2> widenHalves(Words words) {
  const __m256i parted =
      _mm256_permute4x64_epi64(_mm256_packus_epi32(__m256i(words & 0xffff), __m256i(words >> 16)), 0xd8);
  return {Words(_mm256_cvtph_ps(_mm256_castsi256_si128(parted))),
          Words(_mm256_cvtph_ps(_mm256_extracti128_si256(parted, 1)))};
}
inline Mask toMask(Truths truths) { return static_cast<Mask>(_mm256_movemask_ps(__m256(truths))); }
inline Words evens(Words a, Words b) {
  return Words(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(__m256(a), __m256(b), 0x88)), 0xd8));
}
inline Words odds(Words a, Words b) {
  return Words(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(__m256(a), __m256(b), 0xdd)), 0xd8));
}
inline Words permute(Words table, Words indices) {
  return Words(_mm256_permutevar8x32_epi32(__m256i(table), __m256i(indices)));
}
inline Words gather(const void* base, Words offsets) {
  return Words(_mm256_i32gather_epi32(static_cast<const int*>(base), __m256i(offsets), 1));
}
inline Words select(Mask mask, Words a, Words b) {
  return Words(_mm256_blendv_ps(__m256(b), __m256(a), __m256(splat(mask) << (31 - iota()))));
}
inline Words selectPairs(Mask mask, Words a, Words b) {
  return Words(_mm256_blendv_ps(__m256(b), __m256(a), __m256(splat(mask) << (31 - iota() / 2))));
}
inline bool isZero(Words words) { return _mm256_testz_si256(__m256i(words), __m256i(words)) != 0; }
inline Words loadSome(const void* from, Mask mask) {
  return Words(_mm256_maskload_epi32(static_cast<const int*>(from), __m256i(splat(mask) << (31 - iota()))));
}
inline void storeSome(void* to, Mask mask, Words words) {
  _mm256_maskstore_epi32(static_cast<int*>(to), __m256i(splat(mask) << (31 - iota())), __m256i(words));
}

#else

inline Words iota() { return Words{0, 1, 2, 3}; }
inline Words repeatFour(const void* from) { return load(from); }
inline Words spreadInFours(Words words, unsigned n) { return splat(words[n]); }
std::array<Words, 2> widenHalves(Words words);  // Never called.
inline Mask toMask(Truths truths) { return static_cast<Mask>(_mm_movemask_ps(__m128(truths))); }
inline Words evens(Words a, Words b) { return Words{a[0], a[2], b[0], b[2]}; }
inline Words odds(Words a, Words b) { return Words{a[1], a[3], b[1], b[3]}; }
inline Words permute(Words table, Words indices) {
  return Words{table[indices[0] % 4], table[indices[1] % 4], table[indices[2] % 4], table[indices[3] % 4]};
}
inline Words gather(const void* base, Words offsets) {
  Words words{};
  for (unsigned n = 0; n < kWidth; ++n)
    words[n] = *reinterpret_cast<const uint32_t*>(static_cast<const std::byte*>(base) + offsets[n]);
  return words;
}
inline Words select(Mask mask, Words a, Words b) { return (splat(mask) & Words{1, 2, 4, 8}) != 0 ? a : b; }
inline Words selectPairs(Mask mask, Words a, Words b) { return (splat(mask) & Words{1, 1, 2, 2}) != 0 ? a : b; }

#endif

using Four = uint32_t __attribute__((vector_size(16)));
using Eight = uint32_t __attribute__((vector_size(32)));

/// Transposes the 4 x 4 words in the low halves, and those in the high halves.
[[gnu::always_inline]] inline void transposeQuads(std::array<Eight, 4>& rows) {
  const Eight frontLow = __builtin_shufflevector(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
  const Eight frontHigh = __builtin_shufflevector(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
  const Eight backLow = __builtin_shufflevector(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
  const Eight backHigh = __builtin_shufflevector(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
  rows[0] = __builtin_shufflevector(frontLow, backLow, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[1] = __builtin_shufflevector(frontLow, backLow, 2, 3, 10, 11, 6, 7, 14, 15);
  rows[2] = __builtin_shufflevector(frontHigh, backHigh, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[3] = __builtin_shufflevector(frontHigh, backHigh, 2, 3, 10, 11, 6, 7, 14, 15);
}

/// Writes `whenSet` or `whenClear` to each lane, as `mask` says. A lane is 4 or 8 bytes.
template <class Lane>
[[gnu::always_inline]] inline void select(Lane* to, Mask mask, const Lane* whenSet, const Lane* whenClear) {
  constexpr unsigned kStep = sizeof(Words) / sizeof(Lane);
  for (unsigned lane = 0; lane < kWarpSize; lane += kStep) {
    const Words set = load(whenSet + lane);
    const Words clear = load(whenClear + lane);
    store(to + lane, sizeof(Lane) == 4 ? select(mask >> lane, set, clear) : selectPairs(mask >> lane, set, clear));
  }
}

/// The lanes for which `test(n)` is true, where it compares the warp's nth vector.
template <class Test>
[[gnu::always_inline]] inline Mask lanesWhere(Test test) {
  Mask mask = 0;
  for (unsigned n = 0; n < kVectors; ++n) mask |= toMask(test(n)) << n * kWidth;
  return mask;
}

using FourDoubles = double __attribute__((vector_size(32)));

inline FourDoubles fused(double a, FourDoubles b, FourDoubles c) {
#ifdef __AVX2__
  return _mm256_fmadd_pd(_mm256_set1_pd(a), b, c);
#else
  for (int n = 0; n < 4; ++n) c[n] = __builtin_fma(a, b[n], c[n]);
  return c;
#endif
}

}  // namespace cudaemu::emulator::simd
