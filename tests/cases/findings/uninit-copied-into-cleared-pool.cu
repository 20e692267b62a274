// All of a huge pool has been written, until a copy brings unwritten bytes into it.
// expect: uninitialized-read
#include <cstdio>

__global__ void test(const int *pool, int *sign) {
  if (pool[0] + pool[2] > 0) sign[0] = 1;
  if (pool[1] > 0) sign[1] = 1;  // FAULT
}

int main() {
  int *pool, *unwritten, *sign;
  cudaMalloc(&pool, size_t{2} << 30);
  cudaMalloc(&unwritten, 4);
  cudaMalloc(&sign, 8);
  cudaMemset(pool, 0, size_t{2} << 30);
  cudaMemcpy(pool + 1, unwritten, 4, cudaMemcpyDeviceToDevice);
  test<<<1, 1>>>(pool, sign);
  cudaDeviceSynchronize();
}
