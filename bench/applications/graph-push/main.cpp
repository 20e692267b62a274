#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int n = 256 * size;
  std::vector<int> starts(n + 1);
  for (int v = 0; v < n; ++v) starts[v + 1] = starts[v] + int(random.bits() % 16);
  Array<int> first(starts), target(random.integers<int>(starts[n], 0, n - 1)), rank(random.integers<int>(n, 0, 9999)),
      next(n, 0);
  return bench::compare(starts[n], 0, [&](auto on) { LAUNCH(on, push, n, n, first, target, rank, next); }, next);
}
