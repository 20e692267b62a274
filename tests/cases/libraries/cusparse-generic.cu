// The generic interface on one small matrix: products, a transposition and a triangular solve.
// expect: clean
// flags: -lcusparse
#include <cusparse.h>

#include "arrays.h"

int main() {
  cusparseHandle_t handle;
  cusparseCreate(&handle);
  int *rows = upload<int>({0, 2, 3, 6, 8}), *columns = upload<int>({0, 2, 1, 0, 2, 3, 1, 3});
  float* values = upload<float>({2, -1, 4, 1, 5, 3, -2, 8});
  cusparseSpMatDescr_t a;
  cusparseCreateCsr(&a, 4, 4, 8, rows, columns, values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                    CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  const float one = 1, zero = 0, half = 0.5f;
  const auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE, transposed = CUSPARSE_OPERATION_TRANSPOSE;
  size_t bytes;

  float *x = upload(pattern<float>(4)), *y = upload<float>({1, 1, 1, 1});
  cusparseDnVecDescr_t in, out;
  cusparseCreateDnVec(&in, 4, x, CUDA_R_32F);
  cusparseCreateDnVec(&out, 4, y, CUDA_R_32F);
  cusparseSpMV_bufferSize(handle, transposed, &one, a, in, &half, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
  cusparseSpMV(handle, transposed, &one, a, in, &half, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT,
               allocate<char>(bytes));
  show("transposed times vector", y, 4);

  float *b = upload(pattern<float>(8)), *c = allocate<float>(8);
  cusparseDnMatDescr_t right, product;
  cusparseCreateDnMat(&right, 4, 2, 2, b, CUDA_R_32F, CUSPARSE_ORDER_ROW);
  cusparseCreateDnMat(&product, 4, 2, 2, c, CUDA_R_32F, CUSPARSE_ORDER_ROW);
  cusparseSpMM_bufferSize(handle, plain, plain, &one, a, right, &zero, product, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT,
                          &bytes);
  cusparseSpMM(handle, plain, plain, &one, a, right, &zero, product, CUDA_R_32F, CUSPARSE_SPMM_ALG_DEFAULT,
               allocate<char>(bytes));
  show("times matrix", c, 8);

  int *starts = allocate<int>(5), *indices = allocate<int>(8);
  float* moved = allocate<float>(8);
  cusparseCsr2cscEx2_bufferSize(handle, 4, 4, 8, values, rows, columns, moved, starts, indices, CUDA_R_32F,
                                CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1, &bytes);
  cusparseCsr2cscEx2(handle, 4, 4, 8, values, rows, columns, moved, starts, indices, CUDA_R_32F,
                     CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1, allocate<char>(bytes));
  show("column starts", starts, 5);
  show("row indices", indices, 8);
  show("values", moved, 8);

  cusparseFillMode_t lower = CUSPARSE_FILL_MODE_LOWER;
  cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_FILL_MODE, &lower, sizeof lower);
  cusparseSpSVDescr_t solve;
  cusparseSpSV_createDescr(&solve);
  cusparseSpSV_bufferSize(handle, plain, &one, a, in, out, CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, solve, &bytes);
  cusparseSpSV_analysis(handle, plain, &one, a, in, out, CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, solve,
                        allocate<char>(bytes));
  cusparseSpSV_solve(handle, plain, &one, a, in, out, CUDA_R_32F, CUSPARSE_SPSV_ALG_DEFAULT, solve);
  show("lower solve", y, 4);
}
