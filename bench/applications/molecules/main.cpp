#include "portable.h"

using bench::Array;

int main(int argc, char** argv) {
  const int size = bench::parse_size(argc, argv);
  bench::Random random;
  const int n = 64 * size, most = 64;
  const std::vector<float> places = random.reals(3 * n, 0, 8);
  std::vector<int> near = random.integers<int>(size_t(n) * most, 0, 999);
  for (size_t k = 0; k < near.size(); ++k) near[k] = int((k % n + near[k]) % n);
  Array<double> position(std::vector<double>(places.begin(), places.end())), force(3 * n);
  Array<int> neighbours(near);
  return bench::compare(
      double(n) * most, 1e-6, [&](auto on) { LAUNCH(on, forces, n, n, most, position, neighbours, force); }, force);
}
