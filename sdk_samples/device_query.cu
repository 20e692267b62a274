// Prints what each device says of itself, and checks that its two ways of saying so agree.

#include "sample.h"

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  CHECK(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

int main() {
  int count = 0, runtime = 0;
  CHECK(cudaGetDeviceCount(&count));
  CHECK(cudaRuntimeGetVersion(&runtime));
  std::printf("CUDA runtime %d.%d, %d device(s)\n", runtime / 1000, runtime % 1000 / 10, count);
  bool agree = count > 0;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp p;
    CHECK(cudaGetDeviceProperties(&p, device));
    std::printf("Device %d: %s\n", device, p.name);
    std::printf("  compute capability   %d.%d\n", p.major, p.minor);
    std::printf("  global memory        %zu MiB\n", p.totalGlobalMem >> 20);
    std::printf("  multiprocessors      %d at %d MHz\n", p.multiProcessorCount,
                attribute(cudaDevAttrClockRate, device) / 1000);
    std::printf("  shared memory/block  %zu bytes\n", p.sharedMemPerBlock);
    std::printf("  threads/block        %d, in warps of %d\n", p.maxThreadsPerBlock, p.warpSize);
    std::printf("  largest grid         %d x %d x %d\n", p.maxGridSize[0], p.maxGridSize[1], p.maxGridSize[2]);
    agree &= p.warpSize == 32 && p.major == attribute(cudaDevAttrComputeCapabilityMajor, device) &&
             p.multiProcessorCount == attribute(cudaDevAttrMultiProcessorCount, device) &&
             p.maxThreadsPerBlock == attribute(cudaDevAttrMaxThreadsPerBlock, device);
  }
  return conclude(agree);
}
