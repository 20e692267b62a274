// C = A * B' in f16 with f32 sums, on tensor cores. Both factors have their rows along k.
#pragma once

#include <cuda_fp16.h>

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "multiply-adds";
  const int n;
  std::vector<float> a, b;

  explicit Problem(int size) : n(bench::round_to(64 * std::cbrt(size), 64)) {
    bench::Random random;
    a = random.integers<float>(n * n, -4, 4);
    b = random.integers<float>(n * n, -4, 4);
  }

  double work() const { return double(n) * n * n; }

  static std::vector<__half> halves(const std::vector<float>& m) { return {m.begin(), m.end()}; }

  // C v must equal A (B' v) for a vector v without zeros. All the sums are exact.
  bool check(const std::vector<float>& c) const {
    for (float value : c)
      if (!bench::near(value, 0, 16.0 * n)) return false;
    const auto v = bench::Random().integers<double>(n, 1, 1000);
    return times(c, v, n, 1) == times(a, times(b, v, 1, n), n, 1);
  }

  std::vector<double> times(const std::vector<float>& m, const std::vector<double>& v, int down, int across) const {
    std::vector<double> product(n);
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) product[i] += m[i * down + j * across] * v[j];
    return product;
  }
};
