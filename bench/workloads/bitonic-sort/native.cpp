#include "problem.h"

static void sort_tiles(int n, int* data) {
#pragma omp parallel for
  for (int base = 0; base < n; base += 512) std::sort(data + base, data + base + 512);
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<int> out;
  auto reset = [&] { out = p.keys; };
  auto run = [&] { sort_tiles(p.n, out.data()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out));
}
