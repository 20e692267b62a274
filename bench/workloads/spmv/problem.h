// A sparse matrix in CSR form times a vector, one row per thread: irregular loads and loops of unequal length.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "nonzeros";
  const int n;
  std::vector<int> starts{0}, columns;
  std::vector<float> values, x;

  explicit Problem(int size) : n(256 * size + 3) {
    bench::Random random;
    for (int length : random.integers<int>(n, 4, 28)) starts.push_back(starts.back() + length);
    columns = random.integers<int>(starts.back(), 0, 4000);
    for (int row = 0; row < n; ++row)
      for (int k = starts[row]; k < starts[row + 1]; ++k) columns[k] = (row + columns[k]) % n;
    values = random.integers<float>(starts.back(), -9, 9);
    x = random.integers<float>(n, -9, 9);
  }

  double work() const { return starts.back(); }

  bool check(const std::vector<float>& y) const {
    for (int row = 0; row < n; ++row) {
      double sum = 0;
      for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
      if (!bench::near(y[row], sum, 0)) return false;
    }
    return true;
  }
};
