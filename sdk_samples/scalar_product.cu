// Scalar products of many pairs of vectors, several to a block.
//
// With --racy it leaves out the barrier between one product and the next. A GPU usually gets the right answer anyway.

#include <cstring>

#include "sample.h"

const int kThreads = 128;

__global__ void scalarProducts(const float* a, const float* b, float* products, int pairs, int length, bool racy) {
  __shared__ float partial[kThreads];
  int t = threadIdx.x;
  for (int pair = blockIdx.x; pair < pairs; pair += gridDim.x) {
    float sum = 0;
    for (int k = pair * length + t; k < (pair + 1) * length; k += kThreads) sum += a[k] * b[k];
    partial[t] = sum;
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
      __syncthreads();
      if (t < stride) partial[t] += partial[t + stride];
    }
    if (t == 0) products[pair] = partial[0];
    if (!racy) __syncthreads();
  }
}

int main(int argc, char** argv) {
  const bool racy = argc > 1 && std::strcmp(argv[1], "--racy") == 0;
  const int pairs = 64, length = 1024;
  const auto a = wholeNumbers<float>(pairs * length, 100, 5), b = wholeNumbers<float>(pairs * length, 100, 6);
  std::vector<float> wanted(pairs);
  for (int k = 0; k < pairs * length; ++k) wanted[k / length] += a[k] * b[k];

  DeviceArray<float> deviceA(a), deviceB(b), products(pairs);
  scalarProducts<<<16, kThreads>>>(deviceA.data(), deviceB.data(), products.data(), pairs, length, racy);
  return conclude(products.download() == wanted);
}
