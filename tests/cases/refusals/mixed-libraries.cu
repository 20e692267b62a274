// Further PTX for the driver's compiler, its options, and further arguments for cuBLAS and cuBLASLt.
// The complaints that NVIDIA's library prints are left out of the recording.
// expect: output api-misuse
// flags: -lcuda -lcublas -lcublasLt
#include <cublasLt.h>
#include <cublas_v2.h>

#include "probe.h"

#define BLAS(...) printf("%s: %s\n", #__VA_ARGS__, cublasGetStatusName(__VA_ARGS__))
static std::string ptx(const std::string& body, const std::string& before = "", const std::string& bounds = "") {
  return ".version 8.3\n.target sm_90\n.address_size 64\n" + before + "\n.visible .entry k(.param .u64 x) " + bounds +
         " {\n.reg .b64 a; .reg .b32 r; .reg .s32 s; .reg .f32 f; .reg .f64 d; .reg .b16 h; .reg .pred p;\n" + body + "\nret;\n}\n";
}
static void load(const std::string& label, const std::string& text) {
  CUmodule module;
  show(label, cuModuleLoadData(&module, text.c_str()));
}
static void heavy(const char* label, const std::string& bounds, int option = -1, size_t value = 0) {
  std::string loads = ".reg .f32 v<100>; ld.param.u64 a, [x]; setp.eq.u64 p, a, 0; @p ret; mov.u32 r, 0;\n", loop = "again:\n", stores;
  for (int i = 0; i < 100; ++i) {
    const std::string v = "v" + std::to_string(i), at = "[a+" + std::to_string(4 * i) + "]";
    loads += "ld.global.f32 " + v + ", " + at + ";\n", stores += "st.global.f32 " + at + ", " + v + ";\n";
    loop += "fma.rn.f32 " + v + ", " + v + ", v" + std::to_string((i + 1) % 100) + ", 1.0;\n";
  }
  CUmodule module;
  CUfunction f;
  void *null = nullptr, *arguments[] = {&null};
  int most = 0;
  cuModuleLoadDataEx(&module, ptx(loads + loop + "setp.lt.f32 p, v0, 9.0; @p bra again;\n" + stores, "", bounds).c_str(), option >= 0, (CUjit_option*)&option, (void**)&value);
  cuModuleGetFunction(&f, module, "k"), cuFuncGetAttribute(&most, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, f);
  printf("100 values, %s: %d threads, 1024: %s\n", label, most, nameOf(cuLaunchKernel(f, 1, 1, 1, 1024, 1, 1, 0, 0, arguments, nullptr)));
}

int main() {
  char *a = zeroed(1 << 16), *b = zeroed(1 << 16), *c = zeroed(1 << 16);
  heavy("unbounded", "");
  heavy("maxntid 1024", ".maxntid 1024");
  heavy("maxnreg 64", ".maxnreg 64");
  heavy("at most 56 registers", "", CU_JIT_MAX_REGISTERS, 56);
  heavy("for 1024 threads", "", CU_JIT_THREADS_PER_BLOCK, 1024);
  for (const char* body : {"abs.u32 r, r;", "neg.f32 s, f;", "rem.f32 f, f, f;", "popc.b64 a, a;", "mad.lo.s32 s, s, s, a;", "mul.hi.f32 f, f, f;", "ex2.f32 f, f;", "rsqrt.approx.f64 d, d;", "cvt.rzi.s32.f64 s, d;",
                           "cvt.f64.s32 d, s;", "cvt.b32.b16 r, h;", "cvt.rn.f16.f32 h, f;", "mov.f32 f, s;", "mov.b32 f, s;", "mov.pred p, r;", "ld.global.v4.f64 {d, d, d, d}, [a];", "ld.shared.f32 f, [r];",
                           "ld.global.u32 r, [f];", "st.global.u64 [a], r;", "st.param.u64 [x], a;", "atom.global.inc.s32 s, [a], 1;", "atom.global.add.s64 a, [a], a;", "red.global.min.f32 [a], f;",
                           "cvta.to.global.u32 r, r;", "mov.u64 a, %tid.x;", "mov.u32 %tid.x, r;", "bar.sync 0, 33;", "shfl.sync.up.b64 a, a, 1, 0, -1;", "match.any.sync.b32 r, r, -1;", "lop3.b32 r, r, r, r, r;",
                           "cp.async.ca.shared.global [r], [a], 12;", "fence.sc;", "membar.gpu;", "min.f32 f, f, f, f;", "tcgen05.fence::before_thread_sync;", "set.lt.u32.f32 r, f, f;",
                           "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {f, f}, {r, r}, {r}, {f, f};", "ldmatrix.sync.aligned.m8n8.x2.b16 {r}, [a];"})
    load(body, ptx(body));
  load("a call with too few arguments", ptx("call g;", ".func g(.param .u32 y) { ret; }"));
  load("an initialised shared variable", ptx("", ".shared .u32 v = 1;"));
  load("an alignment of 3", ptx("", ".global .align 3 .b8 v[6];"));
  load("too much shared memory in the module", ptx("st.volatile.shared.u32 [v], r;", ".shared .b32 v[70000];"));
  load("too much local memory", ptx(".local .b8 big[600000]; mov.u32 r, %tid.x; cvt.u64.u32 a, r; .reg .b64 at; mov.u64 at, big; add.u64 a, a, at; st.volatile.u8 [a], h;"));
  load("no version", ".target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n");
  load("no target", ".version 8.0\n.address_size 64\n.visible .entry k() { ret; }\n");

  cublasHandle_t h;
  cublasCreate(&h);
  alignas(16) const char zero[16]{};
  const float one = 1;
  const int unit = 1;
  float *x = (float*)a, *y = (float*)c, result[4];
  const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
  const auto I8 = CUDA_R_8I, I32 = CUDA_R_32I, F16 = CUDA_R_16F, F32 = CUDA_R_32F;
  const auto Any = CUBLAS_GEMM_DEFAULT;
  BLAS(cublasGemmStridedBatchedEx(h, T, N, 8, 8, 8, &unit, a, I8, 8, 65, b, I8, 8, 64, zero, c, I32, 8, 64, 2, CUBLAS_COMPUTE_32I, Any));
  BLAS(cublasGemmEx(h, N, N, 1, 8, 8, &unit, a, I8, 1, b, I8, 8, zero, c, I32, 1, CUBLAS_COMPUTE_32I, Any));
  BLAS(cublasGemmEx(h, T, N, 8, 8, 8, &one, a + 2, F16, 9, b + 2, F16, 9, zero, c + 2, F16, 9, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
  BLAS(cublasGemmEx(h, T, N, 8, 8, 8, &one, a, CUDA_C_16F, 8, b, CUDA_C_16F, 8, zero, c, CUDA_C_16F, 8, CUBLAS_COMPUTE_32F, Any));
  BLAS(cublasGemmEx(h, T, N, 8, 8, 8, &one, a, F32, 8, b, F32, 8, zero, c, F32, 8, (cublasComputeType_t)99, Any));
  BLAS(cublasGemmEx(h, T, N, 8, 8, 8, &one, a, CUDA_R_8F_E5M2, 8, b, CUDA_R_8F_E4M3, 8, zero, c, F16, 8, CUBLAS_COMPUTE_32F, Any));
  BLAS(cublasScalEx(h, 4, &one, F32, c, CUDA_C_32F, 1, CUDA_C_32F));
  BLAS(cublasCsyrkEx(h, CUBLAS_FILL_MODE_LOWER, N, 8, 8, (cuComplex*)zero, a, F16, 8, (cuComplex*)zero, c, CUDA_C_32F, 8));
  BLAS(cublasIaminEx(h, 4, a, I32, 1, (int*)result));
  BLAS(cublasGemmEx(h, N, N, 8, 1, 8, &unit, a, I8, 9, b, I8, 9, zero, c, I32, 8, CUBLAS_COMPUTE_32I, Any));
  BLAS(cublasGemmEx(h, N, N, 2, 2, 2, &unit, a, I8, 2, b, I8, 2, zero, c, I32, 2, CUBLAS_COMPUTE_32I, Any));
  BLAS(cublasStrsm(h, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_UNIT, 4, 8, &one, x, 4, y, 4));
  BLAS(cublasSsymm(h, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, 4, 4, &one, x, 4, x, 4, &one, y, 3));
  BLAS(cublasSdgmm(h, CUBLAS_SIDE_LEFT, 4, 4, x, 3, x, 1, y, 4));
  BLAS(cublasSetMatrix(4, 1, 4, result, 2, y, 2));
  BLAS(cublasSetMatrix(2, 2, 4, result, 1, y, 2));
  cublasLtHandle_t lt;
  cublasLtCreate(&lt);
  const auto matmul = [&](int epilogue, bool hasBias, int64_t auxLeading = 0, int batches = 1, int order = 0, void* workspace = nullptr, size_t room = 0) {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t layout;
    cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, F32), cublasLtMatrixLayoutInit(&layout, F16, 16, 16, 16);
    void *bias = b, *aux = b + 4096;
    const int64_t stride = 256;
    cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    if (hasBias) cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8);
    if (auxLeading) cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &aux, 8), cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, &auxLeading, 8);
    cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4), cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, 8);
    cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, 4);
    return cublasLtMatmul(lt, &product, &one, a, &layout, a, &layout, zero, c, &layout, c, &layout, nullptr, workspace, room, 0);
  };
  BLAS(matmul(CUBLASLT_EPILOGUE_BIAS, false));
  BLAS(matmul(CUBLASLT_EPILOGUE_BIAS, true, 0, 2));
  BLAS(matmul(CUBLASLT_EPILOGUE_RELU_BIAS, true, 0, 1, 1));
  BLAS(matmul(CUBLASLT_EPILOGUE_RELU_AUX, false, 16));
  BLAS(matmul(CUBLASLT_EPILOGUE_GELU_AUX, false, 8));
  BLAS(matmul(CUBLASLT_EPILOGUE_GELU_AUX, false));
  BLAS(matmul(CUBLASLT_EPILOGUE_DEFAULT, false, 16));
  BLAS(matmul(CUBLASLT_EPILOGUE_DEFAULT, false, 0, 1, 0, b + 16, 0));
  BLAS(matmul(CUBLASLT_EPILOGUE_DEFAULT, false, 0, 1, 0, nullptr, 1024));
  BLAS(matmul(CUBLASLT_EPILOGUE_DEFAULT, false, 0, 0));
  show("afterwards", cudaDeviceSynchronize());
}
