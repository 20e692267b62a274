// What these programs share. Each prints a hash of each result; with any argument it prints the words too.
#pragma once

#include <cstdio>
#include <vector>

#define OK(...) \
  if (int error = (__VA_ARGS__)) printf("error %d from %s\n", error, #__VA_ARGS__)

inline bool verbose;

__host__ __device__ inline unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352d + 0x9e3779b9;
  x = (x ^ x >> 15) * 0x846ca68b;
  return x ^ x >> 16;
}

// Room for any result.
inline unsigned* results() {
  static unsigned* words;
  if (!words) cudaMalloc(&words, 1 << 16);
  return words;
}

inline void show(const char* name, size_t count, const void* device = results()) {
  std::vector<unsigned> words(count);
  OK(cudaGetLastError());
  OK(cudaMemcpy(words.data(), device, 4 * count, cudaMemcpyDeviceToHost));
  unsigned hash = 0;
  for (unsigned word : words) hash = mix(hash ^ word);
  printf("%s %08x", name, hash);
  for (size_t n = 0; verbose && n < count; ++n) printf(" %x", words[n]);
  printf("\n");
}
