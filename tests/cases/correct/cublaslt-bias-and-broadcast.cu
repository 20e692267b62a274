// cuBLASLt: the default type of a bias, a C with a leading dimension of 0, and descriptors that are copied by value.
// expect: clean
// flags: -lcublasLt
#include <cublasLt.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdio>
#include <cstring>

template <class T>
static T* ramp(float first, float step) {
  T* values;
  cudaMallocManaged(&values, 256 * sizeof(T));
  for (int i = 0; i < 256; ++i) values[i] = T(first + step * (i % 16));
  return values;
}

using Fp8 = __nv_fp8_e4m3;
template <class T> constexpr cudaDataType kType = CUDA_R_32F;
template <> constexpr cudaDataType kType<__half> = CUDA_R_16F;
template <> constexpr cudaDataType kType<__nv_bfloat16> = CUDA_R_16BF;
template <> constexpr cudaDataType kType<Fp8> = CUDA_R_8F_E4M3;

// Each descriptor is a copy, whose original is then overwritten. A and B hold ones.
template <class In, class C, class D, class Bias>
static void multiply(const char* label, int ldc = 16) {
  static cublasLtHandle_t handle;
  if (handle == nullptr) cublasLtCreate(&handle);
  const auto layout = [](cudaDataType type, int leading) {
    static cublasLtMatrixLayoutOpaque_t original;
    cublasLtMatrixLayoutInit(&original, type, 16, 16, leading);
    return original;
  };
  cublasLtMatrixLayoutOpaque_t in = layout(kType<In>, 16), c = layout(kType<C>, ldc), d = layout(kType<D>, 16);
  cublasLtMatmulDesc_t created;
  cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [](cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, auto value) {
    cublasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value);
  };
  set(created, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(created, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  cublasLtMatmulDescOpaque_t product = *created;
  set(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, ramp<Bias>(4, 2));
  set(created, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
  cublasLtMatmulDescDestroy(created);

  const float one = 1;
  In* ones = ramp<In>(1, 0);
  C* addend = ramp<C>(0, 2);
  addend[17] = C(6.0F);
  D* out = ramp<D>(0, 0);
  const int status = cublasLtMatmul(handle, &product, &one, ones, &in, ones, &in, &one, addend, &c, out, &d, nullptr, nullptr, 0, nullptr);
  cudaDeviceSynchronize();
  printf("%s: status %d, %g %g %g\n", label, status, float(out[0]), float(out[1]), float(out[17]));
}

int main() {
  multiply<float, float, float, float>("f32");
  multiply<float, float, float, float>("f32, one column of C", 0);
  multiply<__half, float, float, float>("f16 into f32");
  multiply<Fp8, float, float, __nv_bfloat16>("e4m3 into f32");
  multiply<Fp8, __half, __half, __half>("e4m3 into f16");
  multiply<Fp8, __half, Fp8, __half>("e4m3 with an f16 C");
  multiply<Fp8, __nv_bfloat16, Fp8, __nv_bfloat16>("e4m3 with a bf16 C");
}
