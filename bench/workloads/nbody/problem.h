// All-pairs gravity with bodies staged in shared memory: arithmetic in a long inner loop.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "interactions";
  const float softening = 0.01f;
  const int n;
  std::vector<float> bodies;  // x, y, z and mass of each body.

  explicit Problem(int size)
      : n(bench::round_to(256 * std::sqrt(size), 128)), bodies(bench::Random().reals(4 * n, 0, 1)) {}

  double work() const { return double(n) * n; }

  // `acceleration` holds x, y, z and a zero for each body.
  bool check(const std::vector<float>& acceleration) const {
    for (int i = 0; i < n; ++i) {
      double want[4] = {};
      for (int j = 0; j < n; ++j) {
        const float *from = &bodies[4 * i], *to = &bodies[4 * j];
        const double d[] = {to[0] - from[0], to[1] - from[1], to[2] - from[2]};
        const double r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + softening;
        const double pull = to[3] / (r2 * std::sqrt(r2));
        for (int k = 0; k < 3; ++k) want[k] += d[k] * pull;
      }
      for (int k = 0; k < 4; ++k)
        if (!bench::near(acceleration[4 * i + k], want[k], 2e-5 * n)) return false;
    }
    return true;
  }
};
