#include "problem.h"

__global__ void sort_tiles(int* data) {
  __shared__ int keys[512];
  int t = threadIdx.x, base = blockIdx.x * 512;
  keys[t] = data[base + t];
  keys[t + 256] = data[base + t + 256];
  for (int size = 2; size <= 512; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      __syncthreads();
      int low = 2 * t - (t & (stride - 1));
      int a = keys[low], b = keys[low + stride];
      if ((a > b) == ((low & size) == 0)) {
        keys[low] = b;
        keys[low + stride] = a;
      }
    }
  }
  __syncthreads();
  data[base + t] = keys[t];
  data[base + t + 256] = keys[t + 256];
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Buffer<int> out(p.keys);
  auto reset = [&] { out.upload(p.keys); };
  auto run = [&] { sort_tiles<<<p.n / 512, 256>>>(out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
