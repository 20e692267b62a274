// cuBLASLt's products with scales by blocks. The layouts and the quantisation are those of cuBLAS's manual, the
// conversions are the toolkit's own host code, and the sums are exact.
// expect: clean
// flags: -lcublasLt
// options: --device b200
#include <cublasLt.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

constexpr int kM = 160, kN = 48, kK = 160;  // None fills its tiles of scales.

struct Quantised {
  bool isFp4;
  int inner;
  unsigned char *codes, *scales;

  Quantised(bool fp4, int innerSize) : isFp4(fp4), inner(innerSize) {
    for (unsigned char** each : {&codes, &scales}) {
      cudaMallocManaged(each, 1 << 15);
      std::fill_n(*each, 1 << 15, 0);
    }
  }
  int block() const { return isFp4 ? 16 : 32; }
  unsigned char& scaleAt(int in, int out) const {
    const int across = (inner / block() + 3) / 4, s = in / block();
    return scales[(out / 128 * across + s / 4) * 512 + out % 32 * 16 + out % 128 / 32 * 4 + s % 4];
  }
  float scale(int in, int out) const {
    return isFp4 ? __half2float(__nv_cvt_fp8_to_halfraw(scaleAt(in, out), __NV_E4M3)) : std::ldexp(1.f, scaleAt(in, out) - 127);
  }
  unsigned encoded(float x) const {
    return isFp4 ? __nv_cvt_float_to_fp4(x, __NV_E2M1, cudaRoundNearest) : __nv_cvt_float_to_fp8(x, __NV_SATFINITE, __NV_E4M3);
  }
  unsigned code(int at) const { return isFp4 ? codes[at / 2] >> at % 2 * 4 & 15 : codes[at]; }

  // Gives the values with their scales, by outer index.
  std::vector<float> draw(int outer, bool isInnerFirst) {
    std::vector<float> values(inner * outer);
    for (int out = 0; out < outer; ++out) {
      for (int in = 0; in < inner; ++in) {
        if (in % block() == 0) scaleAt(in, out) = isFp4 ? 0x30 + 4 * (rand() % 4) : 126 + rand() % 3;
        const int at = isInnerFirst ? out * inner + in : in * outer + out, value = rand() % 9 - 4;
        codes[isFp4 ? at / 2 : at] |= encoded(value) << (isFp4 ? at % 2 * 4 : 0);
        values[out * inner + in] = value * scale(in, out);
      }
    }
    return values;
  }
};

void multiply(const char* name, bool isFp4, cublasOperation_t transA, bool quantises, int mode = 0) {
  if (mode == 0) mode = isFp4 ? CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3 : CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0;
  const cudaDataType narrow = isFp4 ? CUDA_R_4F_E2M1 : CUDA_R_8F_E4M3;
  Quantised a(isFp4, kK), b(isFp4, kK), d(isFp4, kM);
  const std::vector<float> left = a.draw(kM, transA == CUBLAS_OP_T), right = b.draw(kN, true);
  float* squeeze;
  cudaMallocManaged(&squeeze, sizeof *squeeze);
  *squeeze = isFp4 && quantises ? 0.25f : 1;

  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t product;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](auto which, auto value) { cublasLtMatmulDescSetAttribute(product, which, &value, sizeof value); };
  set(CUBLASLT_MATMUL_DESC_TRANSA, transA);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, mode);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a.scales);
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b.scales);
  if (quantises) set(CUBLASLT_MATMUL_DESC_D_OUT_SCALE_MODE, mode);
  if (quantises) set(CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER, d.scales);
  if (*squeeze != 1) set(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, squeeze);
  const auto layout = [](cudaDataType type, int rows, int columns) {
    cublasLtMatrixLayout_t made;
    cublasLtMatrixLayoutCreate(&made, type, rows, columns, rows);
    return made;
  };
  const float alpha = 2, beta = 0;
  const cublasStatus_t status =
      cublasLtMatmul(handle, product, &alpha, a.codes, layout(narrow, kK, kM), b.codes, layout(narrow, kK, kN), &beta,
                     nullptr, layout(quantises ? CUDA_R_16BF : CUDA_R_32F, kM, kN), d.codes,
                     layout(quantises ? narrow : CUDA_R_32F, kM, kN), nullptr, nullptr, 0, nullptr);
  cudaDeviceSynchronize();
  if (status != CUBLAS_STATUS_SUCCESS) return void(std::printf("%s: %s\n", name, cublasLtGetStatusName(status)));

  int wrong = 0;
  for (int n = 0; n < kN; ++n) {
    std::vector<float> sums(kM);
    for (int at = 0; at < kM * kK; ++at) sums[at / kK] += alpha * *squeeze * left[at] * right[n * kK + at % kK];
    for (int m = 0; m < kM && !quantises; ++m) wrong += reinterpret_cast<float*>(d.codes)[n * kM + m] != sums[m];
    for (int m = 0; m < kM && quantises; ++m) {
      float largest = 0;
      for (int at = 0; at < d.block(); ++at) largest = std::max(largest, std::abs(sums[m - m % d.block() + at]));
      wrong += d.scaleAt(m, n) != (isFp4 ? __nv_cvt_float_to_fp8(largest / 6, __NV_SATFINITE, __NV_E4M3)
                                         : __nv_cvt_float_to_e8m0(largest / 448, __NV_SATFINITE, cudaRoundPosInf));
      wrong += d.code(n * kM + m) != d.encoded(sums[m] * (1 / d.scale(m, n)));
    }
  }
  std::printf("%s: %d wrong\n", name, wrong);
}

int main() {
  multiply("FP8", false, CUBLAS_OP_T, false);
  multiply("FP8, A not transposed", false, CUBLAS_OP_N, false);
  multiply("FP8 into FP8", false, CUBLAS_OP_T, true);
  multiply("FP4", true, CUBLAS_OP_T, false);
  multiply("FP4 into FP4", true, CUBLAS_OP_T, true);
  multiply("FP4, A not transposed", true, CUBLAS_OP_N, false);
  multiply("FP4 in blocks of 32", true, CUBLAS_OP_T, false, CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0);
}
