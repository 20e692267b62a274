// A spectrum with no room for its last element, a workspace counted in bytes, and a triangle that was never filled.
// Then sparse matrices that a GPU multiplies wrongly, and unwritten values that are moved before they are used.
// expect: api-misuse uninitialized-read
// findings: 6
// says: cufftExecR2C would write outside its argument odata
// says: cusolverDnSpotrf would write outside its argument work
// says: cusolverDnSpotrf uses an uninitialised value of its argument A
// says: row indices of matA that fall
// says: Element 2 of the offsets is 2. They count from 0, and nnz is 3
// says: cusparseSpMV uses an uninitialised value of its argument vecX[^$]*byte 4 of
// flags: -lcufft -lcusolver -lcusparse
#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include "arrays.h"

static void sparse() {
  const auto I = CUSPARSE_INDEX_32I;
  const auto ZERO = CUSPARSE_INDEX_BASE_ZERO;
  const auto F = CUDA_R_32F;
  const auto N = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const float one = 1;
  int* columns = upload<int>({0, 1, 1});
  float *values = upload<float>({1, 2, 3}), *half = allocate<float>(2), *gathered = upload<float>({0, 0});
  cusparseHandle_t h;
  cusparseSpMatDescr_t a;
  cusparseSpVecDescr_t picks;
  cusparseDnVecDescr_t x, y, source;
  cusparseCreate(&h);
  cusparseCreateDnVec(&x, 2, gathered, F);
  cusparseCreateDnVec(&y, 2, upload<float>({0, 0}), F);
  char* work = allocate<char>(99);
  cusparseCreateCoo(&a, 2, 2, 3, upload<int>({1, 0, 1}), columns, values, I, ZERO, F);
  cusparseSpMV(h, N, &one, a, x, &one, y, F, CUSPARSE_SPMV_ALG_DEFAULT, work);
  cusparseCreateCsr(&a, 2, 2, 3, upload<int>({0, 1, 2}), columns, values, I, I, ZERO, F);
  cusparseSpMV(h, N, &one, a, x, &one, y, F, CUSPARSE_SPMV_ALG_DEFAULT, work);

  cudaMemset(half + 1, 0, sizeof(float));
  cusparseCreateDnVec(&source, 2, half, F);
  cusparseCreateSpVec(&picks, 2, 2, upload<int>({1, 0}), gathered, I, ZERO, F);
  cusparseGather(h, source, picks);
  cusparseCreateCsr(&a, 2, 2, 2, upload<int>({0, 1, 2}), columns, values, I, I, ZERO, F);
  cusparseSpMV(h, N, &one, a, x, &one, y, F, CUSPARSE_SPMV_ALG_DEFAULT, work);
}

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
  sparse();
  cudaDeviceSynchronize();
}
