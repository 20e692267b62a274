#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int n = 32 * size, reactions = 24;
  Array<float> heat(random.reals(n, 1, 4)), law(random.reals(3 * reactions, 0.1, 2));
  Array<double> total(n);
  return bench::compare(
      double(n) * reactions, 1e-5, [&](auto on) { LAUNCH(on, rates, n, n, reactions, heat, law, total); }, total);
}
