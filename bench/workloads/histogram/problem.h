// 256-bin histogram of bytes: a grid-stride loop, shared-memory atomics, then global atomics.
#pragma once

#include "bench.h"

struct Problem {
  static constexpr const char* kUnit = "bytes";
  const int n;
  std::vector<unsigned char> in;

  explicit Problem(int size) : n(16000 * size + 3), in(bench::Random().integers<unsigned char>(n, 0, 255)) {}

  double work() const { return n; }

  int blocks() const { return (n + 4095) / 4096; }

  bool check(const std::vector<unsigned>& bins) const {
    std::vector<unsigned> want(256);
    for (unsigned char value : in) ++want[value];
    return bins == want;
  }
};
