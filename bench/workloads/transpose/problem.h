// Matrix transpose through a padded 32x32 shared tile: strided shared-memory reads.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "elements";
  const int n;
  std::vector<float> in;

  explicit Problem(int size) : n(bench::round_to(125 * std::sqrt(size), 32)), in(bench::Random().reals(n * n, -1, 1)) {}

  double work() const { return double(n) * n; }

  bool check(const std::vector<float>& out) const {
    for (int y = 0; y < n; ++y)
      for (int x = 0; x < n; ++x)
        if (!bench::near(out[y * n + x], in[x * n + y], 0)) return false;
    return true;
  }
};
