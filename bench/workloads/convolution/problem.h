// A 5 by 5 filter over a padded image, in blocks of 16 by 16: a warp reads two rows that lie far apart.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "pixels";
  const int n;
  std::vector<float> filter, in;

  explicit Problem(int size) : n(bench::round_to(64 * std::sqrt(size), 16)) {
    bench::Random random;
    filter = random.integers<float>(25, -9, 9);
    in = random.integers<float>((n + 4) * (n + 4), 0, 255);
  }

  double work() const { return static_cast<double>(n) * n; }

  bool check(const std::vector<float>& out) const {
    for (int at = 0; at < n * n; ++at) {
      double sum = 0;
      for (int k = 0; k < 25; ++k) sum += filter[k] * in[(at / n + k / 5) * (n + 4) + at % n + k % 5];
      if (!bench::near(out[at], sum, 0)) return false;
    }
    return true;
  }
};
