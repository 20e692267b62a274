// What cuSPARSE accepts, and its results at the edge.
// expect: output api-misuse
// flags: -lcusparse -DDISABLE_CUSPARSE_DEPRECATED
#include <cusparse.h>

#include "statuses.h"

int main() {
  cusparseHandle_t h;
  cusparseCreate(&h);
  const auto I = CUSPARSE_INDEX_32I;
  const auto Z = CUSPARSE_INDEX_BASE_ZERO, ONE = CUSPARSE_INDEX_BASE_ONE;
  const auto F = CUDA_R_32F;
  const auto N = CUSPARSE_OPERATION_NON_TRANSPOSE, T = CUSPARSE_OPERATION_TRANSPOSE,
             H = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
  const auto COL = CUSPARSE_ORDER_COL, ROW = CUSPARSE_ORDER_ROW;
  const auto some = [] { return upload(pattern<float>(32)); };
  const auto ints = [] { return upload(std::vector<int>(16, -7)); };
  const float one = 1, zero = 0, two = 2;
  int *rows = upload<int>({0, 2, 3, 5}), *columns = upload<int>({0, 2, 1, 0, 2}), *i = ints(), *j = ints(), count = -7;
  float *values = upload<float>({2, -1, 4, 1, 5}), *y = some(), *out = some();
  char* w = allocate<char>(1 << 22);
  size_t bytes = 1 << 20;
  cusparseSpMatDescr_t a, c;
  cusparseDnVecDescr_t x3, y3, x2, doubles;
  cusparseDnMatDescr_t b, d;
  STATUS(cusparseCreateCsr(&a, -1, 3, 5, rows, columns, values, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 2, 2, 5, rows, columns, values, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 5, rows, nullptr, values, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 5, nullptr, columns, values, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 5, rows, columns, nullptr, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 0, nullptr, nullptr, nullptr, I, I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 5, rows, columns, values, I, CUSPARSE_INDEX_64I, Z, F));
  STATUS(cusparseCreateCsr(&a, 3, 3, 5, rows, columns, values, I, I, cusparseIndexBase_t(2), F));
  STATUS(cusparseCreateCoo(&a, 2, 2, 5, rows, columns, values, I, Z, F));
  STATUS(cusparseCreateDnVec(&x3, -1, y, F));
  STATUS(cusparseCreateDnVec(&x3, 3, nullptr, F));
  STATUS(cusparseCreateDnVec(&x3, 0, nullptr, F));
  STATUS(cusparseCreateDnMat(&b, 3, 2, 2, y, F, COL));
  STATUS(cusparseCreateDnMat(&b, 3, 2, 3, nullptr, F, COL));
  STATUS(cusparseCreateDnMat(&b, 0, 2, 0, y, F, COL));
  STATUS(cusparseDestroySpMat(nullptr));
  STATUS(cusparseSetStream(nullptr, nullptr));

  cusparseCreateCsr(&a, 3, 3, 5, rows, columns, values, I, I, Z, F);
  cusparseCreateDnVec(&x3, 3, some(), F), cusparseCreateDnVec(&y3, 3, y, F), cusparseCreateDnVec(&x2, 2, some(), F);
  cusparseCreateDnVec(&doubles, 3, some(), CUDA_R_64F);
  const auto MV = CUSPARSE_SPMV_ALG_DEFAULT;
  STATUS(cusparseSpMV(h, N, &one, a, x2, &zero, y3, F, MV, w));
  STATUS(cusparseSpMV_bufferSize(h, N, &one, a, x2, &zero, y3, F, MV, &bytes));
  STATUS(cusparseSpMV(h, N, &one, a, doubles, &zero, y3, F, MV, w));
  STATUS(cusparseSpMV(h, N, &one, a, x3, &zero, y3, CUDA_R_64F, MV, w));
  STATUS(cusparseSpMV(h, N, nullptr, a, x3, &zero, y3, F, MV, w));
  STATUS(cusparseSpMV(h, H, &one, a, x3, &zero, y3, F, MV, w));
  STATUS(cusparseSpMV(h, N, &one, a, x3, &zero, y3, F, MV, nullptr));
  cusparseCreateDnMat(&b, 3, 2, 3, some(), F, COL), cusparseCreateDnMat(&d, 3, 2, 2, out, F, ROW);
  STATUS(cusparseSpMM(h, N, T, &one, a, b, &zero, d, F, CUSPARSE_SPMM_ALG_DEFAULT, w));
  STATUS(cusparseSpMM(h, T, N, &two, a, b, &one, d, F, CUSPARSE_SPMM_ALG_DEFAULT, w));
  show("mixed orders", out, 6);
  cusparseCreateCsr(&c, 3, 3, 5, rows, columns, y = some(), I, I, Z, F);
  STATUS(cusparseSDDMM(h, N, T, &one, b, b, &two, c, F, CUSPARSE_SDDMM_ALG_DEFAULT, w));
  show("sampled", y, 5);

  cusparseSpSVDescr_t solve;
  cusparseSpSV_createDescr(&solve);
  cusparseDnVecSetValues(y3, y = some());
  STATUS(cusparseSpSV_solve(h, N, &one, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve));
  cusparseSpSV_bufferSize(h, T, &one, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, &bytes);
  cusparseSpSV_analysis(h, T, &one, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, w);
  STATUS(cusparseSpSV_solve(h, T, &two, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve));
  show("the default triangle, transposed", y, 3);
  cusparseSpMatSetValues(a, upload<float>({1, 1, 1, 1, 1}));
  STATUS(cusparseSpSV_solve(h, T, &two, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve));
  show("after the values changed", y, 3);
  cusparseSpMatSetValues(a, values);
  cudaMemcpy(values, std::vector<float>{4, -1, 8, 1, 10}.data(), 20, cudaMemcpyDefault);
  cusparseSpSV_solve(h, T, &two, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve);
  show("after they changed in place", y, 3);
  cusparseSpSV_analysis(h, N, &one, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, w);
  cudaMemcpy(values, std::vector<float>{2, -1, 4, 3, 5}.data(), 20, cudaMemcpyDefault);
  cusparseSpSV_solve(h, N, &two, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve);
  show("likewise, not transposed", y, 3);
  STATUS(cusparseSpSV_updateMatrix(h, solve, upload<float>({1, 2, 4}), CUSPARSE_SPSV_UPDATE_DIAGONAL));
  cusparseSpSV_solve(h, N, &two, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve);
  show("with a new diagonal", y, 3);

  cusparseSpGEMMDescr_t product;
  cusparseSpGEMM_createDescr(&product);
  cusparseCreateCsr(&c, 3, 3, 0, i, nullptr, nullptr, I, I, Z, F);
  const auto G = CUSPARSE_SPGEMM_DEFAULT;
  STATUS(cusparseSpGEMM_workEstimation(h, T, N, &two, a, a, &zero, c, F, G, product, &bytes, nullptr));
  cusparseSpGEMM_workEstimation(h, N, N, &two, a, a, &zero, c, F, G, product, &bytes, nullptr);
  cusparseSpGEMM_workEstimation(h, N, N, &two, a, a, &zero, c, F, G, product, &bytes, allocate<char>(bytes));
  cusparseSpGEMM_compute(h, N, N, &two, a, a, &zero, c, F, G, product, &bytes, nullptr);
  STATUS(cusparseSpGEMM_compute(h, N, N, &two, a, a, &zero, c, F, G, product, &bytes, allocate<char>(bytes)));
  show("offsets before the copy", i, 4);
  cusparseCsrSetPointers(c, i, j, out);
  STATUS(cusparseSpGEMM_copy(h, N, N, &two, a, a, &zero, c, F, G, product));
  show("offsets", i, 4), show("columns", j, 5), show("product", out, 5);

  cusparseCreateDnMat(&b, 2, 3, 2, upload<float>({0, 1, 2, 0, 0, 3}), F, COL);
  cusparseCreateCsr(&c, 2, 3, 0, i = ints(), nullptr, nullptr, I, I, ONE, F);
  STATUS(cusparseDenseToSparse_analysis(h, b, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, w));
  show("offsets before the conversion", i, 3);
  cusparseCreateCoo(&c, 2, 3, 0, nullptr, nullptr, nullptr, I, Z, F);
  cusparseDenseToSparse_analysis(h, b, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, w);
  cusparseCooSetPointers(c, i, j, out);
  STATUS(cusparseDenseToSparse_convert(h, b, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, w));
  show("rows", i, 3), show("columns", j, 3), show("values", out, 3);

  cusparseMatDescr_t plain;
  cusparseCreateMatDescr(&plain);
  STATUS(cusparseXcoo2csr(h, upload<int>({1, 1, 3}), 3, 4, i, ONE));
  show("offsets", i, 5);
  STATUS(cusparseXcoo2csr(h, nullptr, 0, 3, i = ints(), Z));
  show("offsets of nothing", i, 4);
  STATUS(cusparseXcoo2csr(h, rows, -1, 3, i, Z));
  STATUS(cusparseXcoosortByRow(h, 3, 3, 4, i = upload<int>({1, 0, 1, 0}), j = upload<int>({2, 2, 0, 1}),
                               rows = upload<int>({5, 6, 7, 8}), w));
  show("rows", i, 4), show("columns", j, 4), show("permutation", rows, 4);
  rows = upload<int>({0, 2, 3, 5});
  STATUS(cusparseXcsrgeam2Nnz(h, 3, 3, plain, 5, rows, columns, plain, 1, upload<int>({0, 1, 1, 1}), upload<int>({1}),
                              plain, i, &count, w));
  show("offsets of the sum", i, 4);
  STATUS(cusparseSnnz_compress(h, 3, plain, values, rows, i, &count, 1));
  show("above 1", i, 3);
  STATUS(cusparseSnnz_compress(h, 3, plain, upload<float>({-2, -1, 4, 0, -5}), rows, i, &count, 1));
  show("beyond 1", i, 3);
  csrilu02Info_t factors;
  cusparseCreateCsrilu02Info(&factors);
  const auto P = CUSPARSE_SOLVE_POLICY_USE_LEVEL;
  cusparseScsrilu02_bufferSize(h, 3, 5, plain, y = upload<float>({2, 4, 4, 1, 2}), rows, columns, factors, &count);
  cusparseScsrilu02_analysis(h, 3, 5, plain, y, rows, columns, factors, P, w);
  STATUS(cusparseXcsrilu02_zeroPivot(h, factors, &count));
  printf("at %d\n", count);
  cusparseScsrilu02(h, 3, 5, plain, y, rows, columns, factors, P, w);
  STATUS(cusparseXcsrilu02_zeroPivot(h, factors, &count));
  printf("at %d\n", count);
  show("factors", y, 5);
  STATUS(cusparseSgtsv2(h, 2, 1, y, y, y, out, 2, w));
  for (int status : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}) puts(cusparseGetErrorString(cusparseStatus_t(status)));

  cusparseCreateCsr(&a, 3, 3, 5, rows, columns, values = upload<float>({2, -1, 4, 1, 5}), I, I, Z, F);
  cusparseCreateCoo(&c, 3, 3, 5, upload<int>({0, 0, 1, 2, 2}), columns, values, I, Z, F);
  cusparseCreateDnMat(&b, 3, 3, 3, some(), F, COL);
  cusparseCreateDnMat(&d, 3, 3, 3, some(), F, COL);
  STATUS(cusparseSpMV(h, N, &one, a, x3, &zero, y3, F, CUSPARSE_SPMV_COO_ALG1, w));
  STATUS(cusparseSpMV(h, N, &one, c, x3, &zero, y3, F, CUSPARSE_SPMV_CSR_ALG2, w));
  STATUS(cusparseSpMM(h, N, N, &one, a, b, &zero, d, F, CUSPARSE_SPMM_COO_ALG4, w));
  STATUS(cusparseSpMM(h, N, N, &one, c, b, &zero, d, F, CUSPARSE_SPMM_CSR_ALG2, w));
  STATUS(cusparseSpMM(h, N, H, &one, a, b, &zero, d, F, CUSPARSE_SPMM_ALG_DEFAULT, w));
  STATUS(cusparseSDDMM(h, H, N, &one, b, b, &zero, a, F, CUSPARSE_SDDMM_ALG_DEFAULT, w));
  STATUS(cusparseXcoosortByRow(h, 3, 3, 2, upload<int>({1, 0}), upload<int>({1, 0}), upload<int>({0, 1}), nullptr));
  cusparseSpSV_createDescr(&solve);
  STATUS(cusparseSpSV_bufferSize(h, H, &one, a, x3, y3, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, &bytes));
  cusparseSetPointerMode(h, CUSPARSE_POINTER_MODE_DEVICE);
  STATUS(cusparseSpMV_bufferSize(h, N, &one, a, x3, &zero, y3, F, MV, &bytes));
  STATUS(cusparseSpSV_bufferSize(h, N, &one, a, nullptr, nullptr, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, &bytes));
  STATUS(cusparseSpSV_analysis(h, N, &one, a, nullptr, nullptr, F, CUSPARSE_SPSV_ALG_DEFAULT, solve, w));
  cusparseSetPointerMode(h, CUSPARSE_POINTER_MODE_HOST);
  int64_t sizes[4];
  cusparseCreateBsr(&c, 2, 3, 2, 2, 2, upload<int>({0, 1, 2}), upload<int>({0, 1}), y, I, I, Z, F, COL);
  cusparseSpMatGetSize(c, &sizes[0], &sizes[1], &sizes[2]);
  printf("BSR: %ld by %ld with %ld\n", sizes[0], sizes[1], sizes[2]);

  const auto room = [] { return allocate<char>(1 << 20); };
  size_t second, third;
  cusparseSpGEMM_createDescr(&product);
  cusparseCreateCsr(&c, 3, 3, 0, i = ints(), nullptr, nullptr, I, I, Z, F);
  for (char* given : {(char*)nullptr, w})
    cusparseSpGEMMreuse_workEstimation(h, N, N, a, a, c, G, product, &bytes, given);
  cusparseSpGEMMreuse_nnz(h, N, N, a, a, c, G, product, &bytes, nullptr, &second, nullptr, &third, nullptr);
  cusparseSpGEMMreuse_nnz(h, N, N, a, a, c, G, product, &bytes, room(), &second, room(), &third, room());
  cusparseCsrSetPointers(c, i, j = ints(), out = some());
  for (char* given : {(char*)nullptr, room()}) cusparseSpGEMMreuse_copy(h, N, N, a, a, c, G, product, &bytes, given);
  STATUS(cusparseSpGEMMreuse_compute(h, N, N, &two, a, a, &one, c, F, G, product));
  show("offsets", i, 4), show("columns", j, 5), show("product", out, 5);
}
