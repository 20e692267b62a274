// Four steps of five-point heat diffusion with fixed edges: 2D blocks and neighbouring loads.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "cell-updates";
  static constexpr int kSteps = 4;  // Even, so the result ends in the buffer it started in.
  const int n;
  std::vector<float> start;

  explicit Problem(int size)
      : n(bench::round_to(62.5 * std::sqrt(size), 2)), start(bench::Random().integers<float>(n * n, 0, 1000)) {}

  double work() const { return double(n) * n * kSteps; }

  bool check(const std::vector<float>& result) const {
    std::vector<float> in = start, out = start;
    for (int step = 0; step < kSteps; ++step, in.swap(out))
      for (int y = 1; y < n - 1; ++y)
        for (int i = y * n + 1; i < y * n + n - 1; ++i)
          out[i] = in[i] / 2 + (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]) / 8;
    for (int i = 0; i < n * n; ++i)
      if (!bench::near(result[i], in[i], 0)) return false;
    return true;
  }
};
