// Adds two vectors, one element to a thread.

#include "sample.h"

__global__ void add(const float* a, const float* b, float* sum, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

int main() {
  const int count = 50000;
  const auto a = wholeNumbers<float>(count, 1000, 1), b = wholeNumbers<float>(count, 1000, 2);
  std::vector<float> wanted(count);
  for (int i = 0; i < count; ++i) wanted[i] = a[i] + b[i];

  DeviceArray<float> deviceA(a), deviceB(b), sum(count);
  add<<<(count + 255) / 256, 256>>>(deviceA.data(), deviceB.data(), sum.data(), count);
  return conclude(sum.download() == wanted);
}
