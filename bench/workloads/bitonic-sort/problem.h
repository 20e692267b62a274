// Sorts tiles of 512 keys in shared memory: many barriers, and swaps that depend on the data.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "keys";
  const int n;
  std::vector<int> keys;

  explicit Problem(int size) : n(1024 * size) { keys = bench::Random().integers<int>(n, 0, 1000000); }

  double work() const { return n; }

  bool check(const std::vector<int>& result) const {
    std::vector<int> sorted = keys;
    for (int base = 0; base < n; base += 512) std::sort(sorted.begin() + base, sorted.begin() + base + 512);
    return result == sorted;
  }
};
