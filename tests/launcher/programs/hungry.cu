// A program that asks much of the host. Its arguments are the megabytes to allocate, and perhaps a scenario.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

/// Every thread's array is alive at the barrier: 128 MB for the block.
__global__ void hoard(int* out, int n) {
  volatile int own[32 << 10];
  own[n] = n;
  __syncthreads();
  out[threadIdx.x] = own[n];
}

__global__ void sum(int* out, int count) {
  int total = 0;
  for (int n = 0; n < count; ++n) total += n ^ threadIdx.x;
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}

static void allowOnly(long moreBytes) {
  long pages = 0;
  FILE* file = std::fopen("/proc/self/statm", "r");
  if (std::fscanf(file, "%ld", &pages) != 1) std::abort();
  std::fclose(file);
  const rlimit limit{rlim_t(pages * getpagesize() + moreBytes), RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
}

int main(int argc, char** argv) {
  const std::string scenario = argc > 2 ? argv[2] : "";
  int* out = nullptr;
  if (const cudaError_t error = cudaMalloc(&out, std::atol(argv[1]) << 20))
    return std::puts(cudaGetErrorName(error)), 0;
  sum<<<1024, 256>>>(scenario == "device-overrun" ? out + 1 : out, 64);
  std::vector<int> host(256);
  cudaMemcpy(host.data(), out + 256, 1024, cudaMemcpyDeviceToHost);
  if (scenario == "starve") {
    allowOnly(1 << 20);
    hoard<<<64, 1024>>>(out, 0);
    cudaDeviceSynchronize();
  }
  std::printf("%d\n", host[scenario == "host-overrun" ? 256 : 1]);
  return cudaGetLastError() == cudaSuccess ? 0 : 69;
}
