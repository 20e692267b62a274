// The status that cuBLAS gives for arguments at the edge of what it accepts.
// expect: output api-misuse
// flags: -lcublas
#include <cublas_v2.h>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

template <class T> static T *alloc(size_t n) {  // zeroed device memory
  T *p = nullptr;
  cudaMalloc(&p, n * sizeof(T));
  cudaMemset(p, 0, n * sizeof(T));
  cudaDeviceSynchronize();
  return p;
}
#define BLAS(label, ...) do { printf("%s: %s\n", label, cublasGetStatusName(__VA_ARGS__)); cudaDeviceSynchronize(); cudaGetLastError(); } while (0)

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cublasHandle_t h;
  cublasCreate(&h);
  float *a = alloc<float>(4096), *b = alloc<float>(4096), *c = alloc<float>(4096), one = 1, zero = 0, result[2];
  cuComplex *ca = (cuComplex *)a, *cc = (cuComplex *)c, cone{1, 0};
  int ione = 1, izero = 0;
  const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
  auto ex = [&](int m, int k, const void *alpha, const void *beta, cudaDataType in, cudaDataType out, cublasComputeType_t compute, int algo = -1) {
    return cublasGemmEx(h, T, N, m, m, k, alpha, a, in, k, b, in, k, beta, c, out, m, compute, (cublasGemmAlgo_t)algo);
  };
  BLAS("gemm, m 0 and lda 0", cublasSgemm(h, N, N, 0, 4, 4, &one, a, 0, b, 4, &zero, c, 1));
  BLAS("gemm, k 0 and ldb 0", cublasSgemm(h, N, N, 4, 4, 0, &one, a, 4, b, 0, &zero, c, 4));
  BLAS("gemm, one column and ldb below k", cublasSgemm(h, N, N, 4, 1, 4, &one, a, 4, b, 1, &zero, c, 4));
  BLAS("gemm, CUBLAS_OP_CONJG", cublasSgemm(h, CUBLAS_OP_CONJG, N, 4, 4, 4, &one, a, 4, b, 4, &zero, c, 4));
  BLAS("strided gemm, batch count -1", cublasSgemmStridedBatched(h, N, N, 4, 4, 4, &one, a, 4, 16, b, 4, 16, &zero, c, 4, 16, -1));
  BLAS("gemv, incx 0", cublasSgemv(h, N, 4, 4, &one, a, 4, b, 0, &zero, c, 1));
  BLAS("Csyrk, conjugate transpose", cublasCsyrk(h, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_C, 4, 4, &cone, ca, 4, &cone, cc, 4));
  BLAS("Cherk, plain transpose", cublasCherk(h, CUBLAS_FILL_MODE_LOWER, T, 4, 4, &one, ca, 4, &one, cc, 4));
  BLAS("syrk, CUBLAS_FILL_MODE_FULL", cublasSsyrk(h, CUBLAS_FILL_MODE_FULL, N, 4, 4, &one, a, 4, &one, c, 4));
  BLAS("GemmEx, int8 with leading dimension 5", ex(4, 5, &ione, &izero, CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I));
  BLAS("GemmEx, f16 with FAST_TF32", ex(8, 8, &one, &zero, CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F_FAST_TF32));
  BLAS("GemmEx, f32 in and f16 out", ex(8, 8, &one, &zero, CUDA_R_32F, CUDA_R_16F, CUBLAS_COMPUTE_32F));
  BLAS("GemmEx, e4m3 in and f32 out", ex(16, 16, &one, &zero, CUDA_R_8F_E4M3, CUDA_R_32F, CUBLAS_COMPUTE_32F));
  BLAS("GemmEx, algorithm 77", ex(8, 8, &one, &zero, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, 77));
  BLAS("AxpyEx, f16 x and f32 y", cublasAxpyEx(h, 4, &one, CUDA_R_32F, a, CUDA_R_16F, 1, c, CUDA_R_32F, 1, CUDA_R_32F));
  BLAS("AxpyEx, all in f16", cublasAxpyEx(h, 4, &zero, CUDA_R_16F, a, CUDA_R_16F, 1, c, CUDA_R_16F, 1, CUDA_R_16F));
  BLAS("DotEx, f16 vectors and an f32 result", cublasDotEx(h, 4, a, CUDA_R_16F, 1, b, CUDA_R_16F, 1, result, CUDA_R_32F, CUDA_R_32F));
  BLAS("Nrm2Ex, an f16 vector and an f32 result", cublasNrm2Ex(h, 4, a, CUDA_R_16F, 1, result, CUDA_R_32F, CUDA_R_32F));
  BLAS("a workspace that is not aligned", cublasSetWorkspace(h, a + 1, 1024));
  BLAS("math mode 7", cublasSetMathMode(h, (cublasMath_t)7));
  BLAS("a target of 1000 multiprocessors", cublasSetSmCountTarget(h, 1000));
  printf("text of INVALID_VALUE: %s\n", cublasGetStatusString(CUBLAS_STATUS_INVALID_VALUE));
  printf("text of NOT_SUPPORTED: %s\n", cublasGetStatusString(CUBLAS_STATUS_NOT_SUPPORTED));
  BLAS("gemm, m 0 and no alpha", cublasSgemm(h, N, N, 0, 4, 4, nullptr, a, 1, b, 4, &zero, c, 1));
  BLAS("dot, a device result in host mode", cublasSdot(h, 4, a, 1, b, 1, c));
}
