// Launches and calls that a GPU refuses, and some that it takes. The argument names the scenario.
#include <cublas_v2.h>

#include <cstdio>
#include <string>
#include <thread>

__global__ void nothing() {}
__global__ void put(float* to) { *to = 1; }

template <int Count>
__global__ void sums(float* data, int rounds) {
  float own[Count] = {};
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
    float x = data[round], power = 1;
#pragma unroll
    for (int k = 0; k < Count; k++) own[k] += power *= x;
  }
#pragma unroll
  for (int k = 0; k < Count; k++) data[k * blockDim.x + threadIdx.x] = own[k];
}

__global__ void parent(float* data, int threads) {
  sums<96><<<1, threads>>>(data, 0);
  printf("%d\n", cudaGetLastError());
}

static float* zeroed(size_t count) {
  float* data = nullptr;
  cudaMalloc(&data, count * sizeof(float));
  cudaMemset(data, 0, count * sizeof(float));
  cudaDeviceSynchronize();
  return data;
}

static void launchWithCarveout(int carveout) {
  int multiprocessors = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  cudaLaunchAttribute attributes[]{{cudaLaunchAttributePreferredSharedMemoryCarveout},
                                   {cudaLaunchAttributeCooperative}};
  attributes[0].val.sharedMemCarveout = carveout;
  attributes[1].val.cooperative = 1;
  const cudaLaunchConfig_t config{unsigned(2 * multiprocessors), 32, 16384, 0, attributes, 2};
  printf("%d\n", cudaLaunchKernelEx(&config, nothing));
}

// In each, the optimiser puts other instructions between the call and the end of its result.
#define REFUSED cudaLaunchKernel((void*)nothing, 1, 2048, nullptr, 0, 0)
__noinline__ static void multiply(int n) { REFUSED, printf("%d\n", n * 77); }
__noinline__ static void compare(int n) { REFUSED, printf("%d\n", n > 0); }
__noinline__ static void divide(int n) { REFUSED, printf("%d\n", (n + 255) / 256); }
__noinline__ static void shuffle(int n) {
  REFUSED;
  nothing<<<dim3(n, n), 32>>>();
}

int main(int count, char** arguments) {
  const std::string scenario = arguments[1];
  float* data = zeroed(96 * 1024);
  if (scenario == "carveout") {
    cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
    for (const int carveout : {100, -1, 101}) launchWithCarveout(carveout);
  } else if (scenario == "children") {
    for (const int threads : {256, 1024}) parent<<<1, 1>>>(data, threads);
  } else if (scenario == "arithmetic") {
    for (void (*volatile function)(int) : {multiply, compare, divide, shuffle}) function(count);
  } else if (scenario == "threads") {
    std::thread([] { nothing<<<1, 2048>>>(); }).join();
    std::thread([] {
      nothing<<<1, 4096>>>();
      cudaGetLastError();
    }).join();
  } else if (scenario == "list") {
    cudaSetDevice(1);
    float *entries[]{data, data, zeroed(16)}, **list, one = 1;
    cudaMalloc(&list, sizeof entries);
    cudaMemcpy(list, entries, sizeof entries, cudaMemcpyDefault);
    cublasHandle_t blas;
    cublasCreate(&blas);
    cublasSgemmBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, list, 4, list + 1, 4, &one, list + 2, 4, 1);
  } else if (scenario == "later-allocation") {
    cudaSetDevice(1);
    put<<<1, 1>>>(zeroed(1));
    cudaSetDevice(0);
    float* later = zeroed(1);
    cudaSetDevice(1);
    put<<<1, 1>>>(later);
  } else if (scenario == "peer-disabled") {
    cudaSetDevice(1);
    cudaDeviceEnablePeerAccess(0, 0);
    put<<<1, 1>>>(data);
    printf("%d\n", cudaDeviceSynchronize());
    cudaDeviceDisablePeerAccess(0);
    put<<<1, 1>>>(data);
  }
  cudaDeviceSynchronize();
}
