#include "problem.h"

#define TILE 64

__device__ void load_matrices(unsigned (&r)[4], const __half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
}

__device__ void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Each of four warps computes 32 x 32 of the block's tile.
__global__ void gemm(int n, const __half* a, const __half* b, float* c) {
  __shared__ __align__(16) __half a_tile[TILE][TILE + 8], b_tile[TILE][TILE + 8];
  int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 32, left = threadIdx.x / 32 % 2 * 32;
  float sums[2][4][4] = {};
  for (int base = 0; base < n; base += TILE) {
    for (int row = threadIdx.x / 8, k = threadIdx.x % 8 * 8; row < TILE; row += 16) {
      *(uint4*)&a_tile[row][k] = *(const uint4*)&a[(blockIdx.y * TILE + row) * n + base + k];
      *(uint4*)&b_tile[row][k] = *(const uint4*)&b[(blockIdx.x * TILE + row) * n + base + k];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < TILE; k += 16) {
      unsigned rows[2][4], columns[2][4];
      for (int i = 0; i < 2; ++i) {
        load_matrices(rows[i], &a_tile[top + 16 * i + lane % 16][k + lane / 16 * 8]);
        load_matrices(columns[i], &b_tile[left + 16 * i + lane % 16][k + lane / 16 * 8]);
      }
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j) multiply(sums[i][j], rows[i], columns[j / 2][j % 2], columns[j / 2][j % 2 + 2]);
    }
    __syncthreads();
  }
  float* corner = c + (blockIdx.y * TILE + top + lane / 4) * n + blockIdx.x * TILE + left + lane % 4 * 2;
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j)
      *(float2*)&corner[8 * i * n + 8 * j] = {sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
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
