// Sums an array in two launches: with shuffles within each warp, and shared memory between warps.

#include <numeric>

#include "sample.h"

__device__ int warpSum(int value) {
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(0xffffffff, value, distance);
  return value;
}

__global__ void sumPerBlock(const int* values, int count, int* sums) {
  __shared__ int perWarp[32];
  int t = threadIdx.x, sum = 0;
  for (int i = blockIdx.x * blockDim.x + t; i < count; i += gridDim.x * blockDim.x) sum += values[i];
  sum = warpSum(sum);
  if (t % 32 == 0) perWarp[t / 32] = sum;
  __syncthreads();
  if (t >= 32) return;
  sum = warpSum(t < blockDim.x / 32 ? perWarp[t] : 0);
  if (t == 0) sums[blockIdx.x] = sum;
}

int main() {
  const int count = 1000003, blocks = 64;
  const auto values = wholeNumbers<int>(count, 1000, 9);
  DeviceArray<int> input(values), partial(blocks), total(1);
  sumPerBlock<<<blocks, 256>>>(input.data(), count, partial.data());
  sumPerBlock<<<1, 64>>>(partial.data(), blocks, total.data());
  return conclude(total.download()[0] == std::accumulate(values.begin(), values.end(), 0));
}
