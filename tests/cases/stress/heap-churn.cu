// So many blocks of the device heap come and go that unordered threads, in two streams, are given the same addresses.
// expect: clean
#include <cstdio>

__global__ void churn(int rounds, int *sum) {
  for (int round = 0; round < rounds; ++round) {
    int *block = (int *)malloc(sizeof(int));
    *block = round;
    __syncwarp();
    atomicAdd(sum, *block);
    free(block);
  }
}

int main() {
  int *sums;
  cudaMallocManaged(&sums, 2 * sizeof(int));
  sums[0] = sums[1] = 0;
  for (int n = 0; n < 2; ++n) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    churn<<<100, 100, 0, stream>>>(10, sums + n);
  }
  cudaDeviceSynchronize();
  printf("%d %d\n", sums[0], sums[1]);
  cudaFree(sums);
}
