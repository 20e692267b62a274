#pragma once

#include <emmintrin.h>

#include "emulator/common/lanes.h"

// Tests of the 32 offsets of a warp's access, in the vectors that every CPU of this kind has.

namespace cudaemu::emulator {

/// The lanes whose offset is `origin + lane * stride`.
inline Mask lanesAt(const uint32_t* offsets, uint32_t origin, uint32_t stride) {
  using Words = uint32_t __attribute__((vector_size(16)));
  Words expected{origin, origin + stride, origin + 2 * stride, origin + 3 * stride};
  const auto next = [&](size_t lane) {
    const Words found = Words(_mm_loadu_si128(reinterpret_cast<const __m128i*>(offsets + lane)));
    const auto same = __m128i(found == expected);
    expected += 4 * stride;
    return same;
  };
  const auto half = [&](size_t lane) {
    const __m128i a = next(lane);
    const __m128i b = next(lane + 4);
    const __m128i c = next(lane + 8);
    const __m128i d = next(lane + 12);
    return static_cast<Mask>(_mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d))));
  };
  const Mask low = half(0);
  return low | half(16) << 16;
}

/// Whether all 32 lanes take part, and each half of the warp touches consecutive elements of `size` bytes.
[[gnu::always_inline]] inline bool areHalvesDense(const uint32_t* offsets, Mask lanes, uint32_t size) {
  using Words = uint32_t __attribute__((vector_size(16)));
  const Words steps = Words{0, 1, 2, 3} * size;
  Words differences{};
#pragma GCC unroll 8
  for (unsigned lane = 0; lane < kWarpSize; lane += 4) {
    const Words found = Words(_mm_loadu_si128(reinterpret_cast<const __m128i*>(offsets + lane)));
    differences |= (found - steps) ^ (offsets[lane & 16] + lane % 16 * size);
  }
  return lanes == kAllLanes && _mm_movemask_epi8(__m128i(differences == 0)) == 0xffff;
}

/// Whether all 32 lanes take part, and touch consecutive elements of `size` bytes.
[[gnu::always_inline]] inline bool isDense(const uint32_t* offsets, Mask lanes, uint32_t size) {
  return offsets[16] == offsets[0] + 16 * size && areHalvesDense(offsets, lanes, size);
}

}  // namespace cudaemu::emulator
