// Each of 50,000 blocks waits for the one before it. The first is slow, so that a long line forms.
// expect: clean
#include <cstdio>

constexpr int kBlocks = 50000;

__device__ int tickets, delay, isReady[kBlocks];
__managed__ int sums[kBlocks];

__global__ void scan() {
  const int place = atomicAdd(&tickets, 1);
  if (place == 0) {
    while (atomicAdd(&tickets, 0) < 2000 && atomicAdd(&delay, 1) < 10000000) continue;
  } else {
    while (atomicAdd(&isReady[place - 1], 0) == 0) continue;
  }
  __threadfence();
  sums[place] = place == 0 ? 1 : sums[place - 1] + 1;
  __threadfence();
  atomicExch(&isReady[place], 1);
}

int main() {
  scan<<<kBlocks, 1>>>();
  cudaDeviceSynchronize();
  printf("%d\n", sums[kBlocks - 1]);
}
