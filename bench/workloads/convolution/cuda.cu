#include "problem.h"

__global__ void convolve(int n, const float* filter, const float* in, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0.0f;
  for (int j = 0; j < 5; ++j)
    for (int i = 0; i < 5; ++i) sum += filter[j * 5 + i] * in[(y + j) * (n + 4) + x + i];
  out[y * n + x] = sum;
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Buffer<float> filter(p.filter), in(p.in), out(p.n * p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] { convolve<<<dim3(p.n / 16, p.n / 16), dim3(16, 16)>>>(p.n, filter.get(), in.get(), out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
