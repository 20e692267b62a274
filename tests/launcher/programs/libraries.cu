// Bugs in calls of libraries, chosen by the first argument. A comment names the scenario whose finding is on its line.
// clang-format off
#include <cstdio>
#include <string>
#include <cublas_v2.h>
#include <cuda.h>

__global__ void fill(float *p) { p[threadIdx.x] = 1; }  // race

int main(int, char **arguments) {
  const std::string scenario = arguments[1];
  const auto N = CUBLAS_OP_N;
  const float one = 1, zero = 0;
  float *a, *c, **lists, sum = 0;
  cublasHandle_t handle;
  cudaStream_t stream;
  cublasCreate(&handle);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&a, 64 * sizeof(float));
  cudaMalloc(&c, 64 * sizeof(float));
  cudaMallocManaged(&lists, 4 * sizeof(float *));
  lists[0] = lists[1] = a, lists[2] = c, lists[3] = c + 1;
  fill<<<1, 64, 0, stream>>>(a);
  if (scenario != "race") cudaDeviceSynchronize();
  cublasSgemm(handle, N, N, 4, 8, 8, &one, a, 8, a, 8, &zero, c, 8);  // race
  if (scenario == "leading") cublasSgemm(handle, N, N, 8, 8, 8, &one, a, 8, a, 7, &zero, c, 8);  // leading
  if (scenario == "small") cublasSgemm(handle, N, N, 8, 9, 1, &one, a, 8, a, 1, &zero, c, 8);  // small
  if (scenario == "host") cublasSaxpy(handle, 1, &one, &one, 1, c, 1);  // host
  if (scenario == "list") cublasSgemmBatched(handle, N, N, 8, 8, 8, &one, lists, 8, lists, 8, &zero, lists + 2, 8, 2);  // list
  if (scenario == "unwritten") cublasSgemm(handle, N, N, 8, 8, 8, &one, a, 8, a, 8, &one, c, 8);  // unwritten
  if (scenario == "stuck") cuStreamWaitValue32(0, CUdeviceptr(a), 7, CU_STREAM_WAIT_VALUE_EQ);  // stuck
  cublasSasum(handle, 8, c, 8, &sum);
  printf("%g\n", sum);
}
