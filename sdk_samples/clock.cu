// Times each block with the device's clock while it finds the least of its values.

#include <algorithm>

#include "sample.h"

__global__ void timedMinimum(const int* values, int* least, long long* cycles) {
  extern __shared__ int candidates[];
  int t = threadIdx.x;
  long long start = clock64();
  candidates[t] = values[blockIdx.x * blockDim.x + t];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) candidates[t] = min(candidates[t], candidates[t + half]);
  }
  if (t != 0) return;
  least[blockIdx.x] = candidates[0];
  cycles[blockIdx.x] = clock64() - start;
}

int main() {
  const int blocks = 64, threads = 256;
  const auto values = wholeNumbers<int>(blocks * threads, 60000, 3);
  DeviceArray<int> input(values), output(blocks);
  DeviceArray<long long> timer(blocks);
  timedMinimum<<<blocks, threads, threads * sizeof(int)>>>(input.data(), output.data(), timer.data());

  const auto least = output.download();
  const auto cycles = timer.download();
  bool isRight = true;
  long long total = 0;
  for (int block = 0; block < blocks; ++block) {
    const auto first = values.begin() + block * threads;
    isRight &= least[block] == *std::min_element(first, first + threads) && cycles[block] > 0;
    total += cycles[block];
  }
  std::printf("%lld cycles per block\n", total / blocks);
  return conclude(isRight);
}
