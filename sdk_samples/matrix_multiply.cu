// Multiplies two matrices through tiles in shared memory.

#include "sample.h"

const int kTile = 16;

// `a` has `inner` columns, and `b` and `product` have `columns`.
__global__ void multiply(const float* a, const float* b, float* product, int inner, int columns) {
  __shared__ float tileA[kTile][kTile];
  __shared__ float tileB[kTile][kTile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < inner; start += kTile) {
    tileA[y][x] = a[row * inner + start + x];
    tileB[y][x] = b[(start + y) * columns + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += tileA[y][k] * tileB[k][x];
    __syncthreads();
  }
  product[row * columns + column] = sum;
}

int main() {
  const int rows = 96, inner = 160, columns = 128;
  const auto a = wholeNumbers<float>(rows * inner, 100, 7), b = wholeNumbers<float>(inner * columns, 100, 8);
  std::vector<float> wanted(rows * columns);
  for (int n = 0; n < rows * columns; ++n) {
    for (int k = 0; k < inner; ++k) wanted[n] += a[n / columns * inner + k] * b[k * columns + n % columns];
  }

  DeviceArray<float> deviceA(a), deviceB(b), product(rows * columns);
  multiply<<<dim3(columns / kTile, rows / kTile), dim3(kTile, kTile)>>>(deviceA.data(), deviceB.data(), product.data(),
                                                                        inner, columns);
  return conclude(product.download() == wanted);
}
