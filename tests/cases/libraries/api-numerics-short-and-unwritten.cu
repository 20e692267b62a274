// A spectrum with no room for its last element, a workspace counted in bytes, and a triangle that was never filled.
// expect: api-misuse uninitialized-read
// findings: 3
// says: cufftExecR2C would write outside its argument odata
// says: cusolverDnSpotrf would write outside its argument work
// says: cusolverDnSpotrf uses an uninitialised value of its argument A
// flags: -lcufft -lcusolver
#include <cufft.h>
#include <cusolverDn.h>

#include "arrays.h"

int main() {
  cufftHandle plan;
  cufftPlan1d(&plan, 8, CUFFT_R2C, 1);
  cufftExecR2C(plan, upload(pattern<float>(8)), allocate<cufftComplex>(4));  // FAULT

  cusolverDnHandle_t handle;
  cusolverDnCreate(&handle);
  float* a = allocate<float>(4);
  int size, *info = allocate<int>(1);
  cudaMemcpy(a, std::vector<float>{4, 1}.data(), 8, cudaMemcpyDefault);
  cusolverDnSpotrf_bufferSize(handle, CUBLAS_FILL_MODE_LOWER, 2, a, 2, &size);
  cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_LOWER, 2, a, 2, (float*)allocate<char>(size), size, info);
  cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_LOWER, 2, a, 2, allocate<float>(size), size, info);
  cudaDeviceSynchronize();
}
