#include "problem.h"

static const char* const kSource = R"(
kernel void convolve(int n, global const float* filter, global const float* in, global float* out) {
  int x = get_global_id(0), y = get_global_id(1);
  float sum = 0.0f;
  for (int j = 0; j < 5; ++j)
    for (int i = 0; i < 5; ++i) sum += filter[j * 5 + i] * in[(y + j) * (n + 4) + x + i];
  out[y * n + x] = sum;
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel kernel(kSource, "convolve");
  bench::Buffer<float> filter(p.filter), in(p.in), out(p.n * p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] { kernel.launch({p.n / 16, p.n / 16}, {16, 16}, p.n, filter.get(), in.get(), out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
