#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int width = 56, heads = 12, rows = 3 * size, n = width * heads * rows;
  Array<int> shape(std::vector<int>{width, rows, heads}),
      strides(std::vector<int>{1, 1, width * heads, 0, width, width});
  Array<float> a(random.reals(n, -1, 1)), b(random.reals(width * heads, -1, 1)), out(n);
  return bench::compare(n, 1e-6, [&](auto on) { LAUNCH(on, combine, n, n, 3, shape, strides, a, b, out); }, out);
}
