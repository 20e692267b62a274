// Each launch fills a column. A second stream waits for the first half of them, but reads one column too many.
// expect: stream-race
// findings: 1
// says: byte 1200 of
#include <cstdio>

constexpr int kColumns = 600;

__global__ void fill(int* matrix, int column) { matrix[threadIdx.x * kColumns + column] = column; }  // FAULT
__global__ void copyRow(const int* matrix, int* out) { out[threadIdx.x] = matrix[threadIdx.x]; }  // FAULT

int main() {
  int *matrix, *out;
  cudaMalloc(&matrix, 64 * kColumns * sizeof(int));
  cudaMalloc(&out, kColumns * sizeof(int));
  cudaMemset(matrix, 0, 64 * kColumns * sizeof(int));
  cudaStream_t producer, consumer;
  cudaStreamCreate(&producer);
  cudaStreamCreate(&consumer);
  cudaEvent_t half;
  cudaEventCreate(&half);
  for (int column = 0; column < kColumns; ++column) {
    if (column == kColumns / 2) cudaEventRecord(half, producer);
    fill<<<1, 64, 0, producer>>>(matrix, column);
  }
  cudaStreamWaitEvent(consumer, half);
  copyRow<<<1, kColumns / 2 + 1, 0, consumer>>>(matrix, out);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
