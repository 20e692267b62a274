// Counts byte values. Each block counts in shared memory, and then adds its counts to the total.

#include "sample.h"

const int kBins = 256;

__global__ void countBytes(const unsigned char* bytes, int count, unsigned* totals) {
  __shared__ unsigned bins[kBins];
  int t = threadIdx.x;
  bins[t] = 0;
  __syncthreads();
  for (int i = blockIdx.x * kBins + t; i < count; i += gridDim.x * kBins) atomicAdd(&bins[bytes[i]], 1);
  __syncthreads();
  atomicAdd(&totals[t], bins[t]);
}

int main() {
  const int count = 1000003;
  const auto bytes = wholeNumbers<unsigned char>(count, kBins, 10);
  std::vector<unsigned> wanted(kBins);
  for (unsigned char byte : bytes) ++wanted[byte];

  DeviceArray<unsigned char> input(bytes);
  DeviceArray<unsigned> totals(kBins);
  CHECK(cudaMemset(totals.data(), 0, totals.bytes()));
  countBytes<<<32, kBins>>>(input.data(), count, totals.data());
  return conclude(totals.download() == wanted);
}
