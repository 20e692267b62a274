#include "problem.h"

__global__ void warp_scan(const int* in, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = in[i];
  for (int offset = 1; offset < 32; offset *= 2) {
    int left = __shfl_up_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 >= offset) sum += left;
  }
  out[i] = sum;
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Buffer<int> in(p.in), out(p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] { warp_scan<<<p.n / 256, 256>>>(in.get(), out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
