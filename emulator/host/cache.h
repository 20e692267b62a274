#pragma once

#include <emmintrin.h>

#include <cstddef>

namespace cudaemu::emulator {

/// GCC deletes a loop that holds nothing but its own builtin.
inline void prefetch(const void* address) { asm volatile("prefetcht0 %a0" : : "p"(address)); }

/// Copies whole lines to an aligned place that will not be read soon. Other threads see them after the next lock.
inline void copyPastCache(void* to, const void* from, size_t size) {
  for (size_t n = 0; n < size / sizeof(__m128i); ++n)
    _mm_stream_si128(static_cast<__m128i*>(to) + n, _mm_loadu_si128(static_cast<const __m128i*>(from) + n));
}

}  // namespace cudaemu::emulator
