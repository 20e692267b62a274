// Prints from every thread of a small grid. On the device, printf returns how many arguments it took.

#include "sample.h"

__global__ void greet(int base, int* taken) {
  int block = blockIdx.y * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int i = block * 8 + thread;
  taken[i] = printf("block %d, thread %d: %d + %d = %d\n", block, thread, base, i, base + i);
}

int main() {
  DeviceArray<int> taken(32);
  greet<<<dim3(2, 2), dim3(2, 2, 2)>>>(10, taken.data());
  return conclude(taken.download() == std::vector<int>(32, 5));
}
