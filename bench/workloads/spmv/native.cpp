#include "problem.h"

static void spmv(const Problem& p, float* y) {
#pragma omp parallel for
  for (int row = 0; row < p.n; ++row) {
    float sum = 0.0f;
    for (int k = p.starts[row]; k < p.starts[row + 1]; ++k) sum += p.values[k] * p.x[p.columns[k]];
    y[row] = sum;
  }
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<float> out(p.n);
  auto reset = [&] { bench::poison(out); };
  auto run = [&] { spmv(p, out.data()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out));
}
