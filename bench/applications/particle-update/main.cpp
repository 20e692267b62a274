#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int n = 256 * size, steps = 6;
  Array<float> particle(random.reals(7 * n, 0, 1));
  return bench::compare(
      double(n) * steps, 1e-4, [&](auto on) { LAUNCH(on, advance, n, n, steps, particle); }, particle);
}
