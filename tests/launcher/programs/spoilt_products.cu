// One element of each of A, B and C is unwritten, in many shapes. Each kernel then stores either the elements that lie
// in neither that row, that column nor that place, or with an argument all elements.
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>
#include <type_traits>

using namespace nvcuda;

constexpr int kRow = 5, kColumn = 3;  // Of A and of B. That of C is at (2, 6).

__device__ bool isSpoilt(int row, int column) { return row == kRow || column == kColumn || (row == 2 && column == 6); }

/// Its bytes are 1, so that no integer cancels another.
template <class T>
T* without(int index) {
  T* memory;
  cudaMalloc(&memory, 4096 * sizeof(T));
  cudaMemset(memory, 1, index * sizeof(T));
  cudaMemset(memory + index + 1, 1, (4095 - index) * sizeof(T));
  return memory;
}

template <int M, int N, int K, class Factor, class Stored, class Sum, class Layout>
__global__ void warpProduct(const Stored* a, const Stored* b, const Sum* c, Sum* out, bool all) {
  constexpr auto kOrder = std::is_same_v<Layout, wmma::row_major> ? wmma::mem_row_major : wmma::mem_col_major;
  __shared__ alignas(32) Sum tile[M * N];
  wmma::fragment<wmma::matrix_a, M, N, K, Factor, Layout> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Factor, Layout> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sum;
  wmma::load_matrix_sync(left, a, 32);
  wmma::load_matrix_sync(right, b, 32);
  wmma::load_matrix_sync(sum, c, 32, kOrder);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(tile, sum, N, wmma::mem_row_major);
  __syncwarp();
#pragma unroll 1
  for (int i = threadIdx.x; i < M * N; i += 32) {
    if (all || !isSpoilt(i / N, i % N)) out[i] = tile[i];
  }
}

template <int M, int N, int K, class Factor, class Sum, class Layout, class Stored = Factor>
void multiply(bool all) {
  const auto at = [](int row, int column) {
    return std::is_same_v<Layout, wmma::row_major> ? 32 * row + column : 32 * column + row;
  };
  warpProduct<M, N, K, Factor, Stored, Sum, Layout><<<1, 32>>>(
      without<Stored>(at(kRow, K - 1)), without<Stored>(at(1, kColumn)), without<Sum>(at(2, 6)), without<Sum>(0), all);
}

// A is in registers, B is transposed, and the sums are f16.
template <int M, int N>
__global__ void groupProduct(const uint32_t* a, const uint4* b, const uint32_t* c, uint16_t* out, bool all) {
  __shared__ alignas(128) uint4 tile[16];
  __shared__ uint32_t sums[M * N / 2];
  const int t = threadIdx.x, word = (t / 32 * 16 + t % 32 / 4) * 4 + t % 4;
  if (t < 16) tile[t] = b[t];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  uint32_t low = c[word], high = c[word + 32];
  asm volatile(
      "wgmma.fence.sync.aligned;"
      "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0, %1}, {%2, %3, %2, %3}, %4, 1, 1, 1, 1;"
      "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
      : "+r"(low), "+r"(high)
      : "r"(a[word]), "r"(a[word + 32]), "l"(__cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 8ull << 32)
      : "memory");
  sums[word] = low;
  sums[word + 32] = high;
  __syncthreads();
  for (int i = t; i < M * N; i += 128) {
    if (all || !isSpoilt(i / N, i % N)) out[i] = reinterpret_cast<uint16_t*>(sums)[i];
  }
}

int main(int count, char**) {
  const bool all = count > 1;
  multiply<16, 16, 16, half, half, wmma::row_major>(all);
  multiply<32, 8, 16, half, float, wmma::col_major>(all);
  multiply<8, 32, 16, half, half, wmma::col_major>(all);
  multiply<8, 32, 16, signed char, int, wmma::row_major>(all);
  multiply<16, 16, 8, wmma::precision::tf32, float, wmma::row_major, float>(all);
  multiply<8, 8, 4, double, double, wmma::col_major>(all);
  groupProduct<64, 8><<<1, 128>>>((uint32_t*)without<half>(kRow * 8 + 1), (uint4*)without<half>(9 * 8 + kColumn),
                                  (uint32_t*)without<half>(2 * 8 + 6), without<uint16_t>(0), all);
  cudaDeviceSynchronize();
}
