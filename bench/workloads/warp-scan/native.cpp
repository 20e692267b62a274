#include "problem.h"

static void warp_scan(int n, const int* in, int* out) {
#pragma omp parallel for
  for (int base = 0; base < n; base += 32) {
    int sum = 0;
    for (int i = base; i < base + 32; ++i) out[i] = sum += in[i];
  }
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<int> out(p.n);
  auto reset = [&] { bench::poison(out); };
  auto run = [&] { warp_scan(p.n, p.in.data(), out.data()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out));
}
