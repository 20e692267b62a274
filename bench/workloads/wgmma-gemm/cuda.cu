// flags: -gencode arch=compute_90a,code=[sm_90a,compute_90a]
#include "problem.h"

#define TILE 64
#define EIGHT(n)                                                                                              \
  "+f"(c[n]), "+f"(c[n + 1]), "+f"(c[n + 2]), "+f"(c[n + 3]), "+f"(c[n + 4]), "+f"(c[n + 5]), "+f"(c[n + 6]), \
      "+f"(c[n + 7])

// Rows of 128 bytes under the 128-byte swizzle, so that eight of them take 1024.
__device__ unsigned long long describe(const __half* start) {
  return __cvta_generic_to_shared(start) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__device__ void multiply(float (&c)[32], unsigned long long a, unsigned long long b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, "
      "%14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, "
      "0, 0;"
      : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
      : "l"(a), "l"(b)
      : "memory");
}

// A block is one warpgroup.
__global__ void gemm(int n, const __half* a, const __half* b, float* c) {
  __shared__ __align__(1024) __half a_tile[TILE][TILE], b_tile[TILE][TILE];
  float sums[32] = {};
  for (int base = 0; base < n; base += TILE) {
    for (int row = threadIdx.x / 8, k = threadIdx.x % 8 * 8; row < TILE; row += 16) {
      *(uint4*)&a_tile[row][k ^ row % 8 * 8] = *(const uint4*)&a[(blockIdx.y * TILE + row) * n + base + k];
      *(uint4*)&b_tile[row][k ^ row % 8 * 8] = *(const uint4*)&b[(blockIdx.x * TILE + row) * n + base + k];
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < TILE; k += 16) multiply(sums, describe(&a_tile[0][k]), describe(&b_tile[0][k]));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    __syncthreads();
  }
  int lane = threadIdx.x % 32;
  float* corner = c + (blockIdx.y * TILE + threadIdx.x / 32 * 16 + lane / 4) * n + blockIdx.x * TILE + lane % 4 * 2;
  for (int i = 0; i < 16; ++i) *(float2*)&corner[i % 2 * 8 * n + i / 2 * 8] = {sums[2 * i], sums[2 * i + 1]};
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Buffer<__half> a(Problem::halves(p.a)), b(Problem::halves(p.b));
  bench::Buffer<float> c(p.a.size());
  auto reset = [&] { c.fill(bench::kPoison); };
  auto run = [&] { gemm<<<dim3(p.n / TILE, p.n / TILE), 128>>>(p.n, a.get(), b.get(), c.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(c.download()));
}
