// Prefix sums of 32 elements at a time, by shuffles. OpenCL 1.2 has none, so there it goes through local memory.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "elements";
  const int n;
  std::vector<int> in;

  explicit Problem(int size) : n(4096 * size) { in = bench::Random().integers<int>(n, -1000, 1000); }

  double work() const { return n; }

  bool check(const std::vector<int>& out) const {
    for (int i = 0; i < n; ++i)
      if (out[i] != in[i] + (i % 32 == 0 ? 0 : out[i - 1])) return false;
    return true;
  }
};
