// The window is applied in a non-blocking stream, but the plan was never given that stream.
// expect: stream-race
// says: cufftSetStream
// flags: -lcufft
#include <cufft.h>

#include "arrays.h"

__global__ void window(cufftComplex* signal) {
  signal[threadIdx.x].x *= threadIdx.x / 64.f;  // FAULT
}

int main() {
  auto* signal = (cufftComplex*)upload(pattern<float>(128));
  cufftHandle plan;
  cufftPlan1d(&plan, 64, CUFFT_C2C, 1);
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  window<<<1, 64, 0, stream>>>(signal);
  cufftExecC2C(plan, signal, signal, CUFFT_FORWARD);  // FAULT
  cudaDeviceSynchronize();
}
