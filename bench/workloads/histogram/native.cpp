#include "problem.h"

static void histogram(int n, const unsigned char* in, unsigned* bins) {
#pragma omp parallel for reduction(+ : bins[ : 256])
  for (int i = 0; i < n; ++i) ++bins[in[i]];
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<unsigned> bins;
  auto reset = [&] { bins.assign(256, 0); };
  auto run = [&] { histogram(p.n, p.in.data(), bins.data()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(bins));
}
