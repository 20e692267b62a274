#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int width = 100, height = 60, rounds = (size + 1) / 2;
  Array<float> a(random.reals(width * height, 0, 1)), b(width * height);
  return bench::compare(
      2.0 * rounds * width * height, 1e-4,
      [&](auto on) {
        for (int round = 0; round < rounds; ++round) {
          LAUNCH(on, relax, width * height, width, height, a, b);
          LAUNCH(on, relax, width * height, width, height, b, a);
        }
      },
      a, b);
}
