// Column indices read from a file count from one, but the matrix is declared to count from zero.
// expect: out-of-bounds
// says: Element 2 of the column indices is 3
// flags: -lcusparse
#include <cusparse.h>

#include "arrays.h"

int main() {
  cusparseHandle_t handle;
  cusparseCreate(&handle);
  cusparseSpMatDescr_t a;
  cusparseCreateCsr(&a, 3, 3, 3, upload<int>({0, 1, 2, 3}), upload<int>({1, 2, 3}), upload<float>({1, 1, 1}),
                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  cusparseDnVecDescr_t x, y;
  cusparseCreateDnVec(&x, 3, upload(pattern<float>(3)), CUDA_R_32F);
  cusparseCreateDnVec(&y, 3, allocate<float>(3), CUDA_R_32F);
  const float one = 1, zero = 0;
  const auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  size_t bytes;
  cusparseSpMV_bufferSize(handle, plain, &one, a, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
  char* buffer = allocate<char>(bytes);
  cusparseSpMV(handle, plain, &one, a, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, buffer);  // FAULT
  cudaDeviceSynchronize();
}
