// Thousands of operations on parts of one array, and one on thousands of far-apart places, take little memory.
// expect: clean
#include <sys/resource.h>

#include <cstdio>

__global__ void fill(int *data, size_t stride) { data[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 1; }

static long megabytes() {
  cudaDeviceSynchronize();
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

int main() {
  constexpr int kRows = 256, kColumns = 8192;
  int *matrix, *huge;
  cudaMalloc(&matrix, sizeof(int) * kRows * kColumns);
  cudaStream_t streams[2];
  for (cudaStream_t &stream : streams) cudaStreamCreate(&stream);
  for (int c = 0; c < kColumns; ++c) fill<<<1, kRows, 0, streams[c % 2]>>>(matrix + c, kColumns);
  printf("columns in %s than 250 MB\n", megabytes() < 250 ? "less" : "more");

  // Each store takes a page of data, and one of the bits that say what is written: 256 MB in all.
  cudaMalloc(&huge, 16ull << 30);
  fill<<<128, 256>>>(huge, 1 << 17);
  printf("stores in %s than 550 MB\n", megabytes() < 550 ? "less" : "more");
}
