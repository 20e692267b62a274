#include "problem.h"

static void convolve(int n, const float* filter, const float* in, float* out) {
#pragma omp parallel for
  for (int y = 0; y < n; ++y) {
#pragma omp simd
    for (int x = 0; x < n; ++x) {
      float sum = 0.0f;
#pragma GCC unroll 25
      for (int k = 0; k < 25; ++k) sum += filter[k] * in[(y + k / 5) * (n + 4) + x + k % 5];
      out[y * n + x] = sum;
    }
  }
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<float> out(p.n * p.n);
  auto reset = [&] { bench::poison(out); };
  auto run = [&] { convolve(p.n, p.filter.data(), p.in.data(), out.data()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out));
}
