#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int n = 12 * size, length = 48;
  Array<unsigned char> a(random.integers<unsigned char>(n * length, 0, 3)),
      b(random.integers<unsigned char>(n * length, 0, 3));
  Array<int> distance(n);
  return bench::compare(
      double(n) * length * length, 0, [&](auto on) { LAUNCH(on, align, n, n, length, a, b, distance); }, distance);
}
