// cuBLAS's mixed precisions, groups, graphs and bad arguments, and cuBLASLt with its epilogues. The output is a Hopper GPU's.
// expect: output api-misuse
// flags: -lcublas -lcublasLt
#include <cmath>
#include <cstdio>
#include <vector>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <unistd.h>

static FILE *out;  // cuBLAS itself writes about bad arguments to stdout.
#define OK(...) do { if (int s_ = (__VA_ARGS__)) fprintf(out, "UNEXPECTED %d from %s\n", s_, #__VA_ARGS__); } while (0)
#define SHOW(...) fprintf(out, "%s -> %d\n", #__VA_ARGS__, int(__VA_ARGS__))

const int m = 16, n = 8, k = 16;
const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
static float valueAt(int i) { return i * 7 % 5 - 2; }
template <class E> E *filled(int shift = 0) {
  E *p;
  cudaMallocManaged(&p, 1024 * sizeof(E));
  for (int i = 0; i < 1024; i++) p[i] = E(valueAt(i / 3 + i + shift));
  return p;
}
static float at(int i, int shift) { return valueAt(i / 3 + i + shift); }
static float product(int i, int j) {  // A is stored transposed.
  float sum = 0;
  for (int l = 0; l < k; l++) sum += at(l + i * k, 0) * at(l + j * k, 1);
  return sum;
}
template <class E, class F> void expect(const char *what, const E *d, F wanted, int rows = m, int columns = n) {
  OK(cudaDeviceSynchronize());
  int wrong = 0;
  for (int j = 0; j < columns; j++) for (int i = 0; i < rows; i++) wrong += !(fabs(float(d[i + j * rows]) - wanted(i, j)) < 2e-3);
  fprintf(out, "%s: %d wrong\n", what, wrong);
}
static float gelu(double x) { return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

static void mixed(cublasHandle_t h) {
  const float two = 2, one = 1, zero = 0;
  const __half halfTwo = 2, halfOne = 1;
  const int wholeTwo = 2, wholeOne = 1;
  const auto sum = [](int i, int j) { return 2 * product(i, j) + at(i + j * m, 2); };
  __half *a = filled<__half>(), *b = filled<__half>(1), *c = filled<__half>(2);
  OK(cublasHgemm(h, T, N, m, n, k, &halfTwo, a, k, b, k, &halfOne, c, m));
  expect("Hgemm", c, sum);
  float *f = filled<float>(2);
  OK(cublasSgemmEx(h, T, N, m, n, k, &two, filled<__nv_bfloat16>(), CUDA_R_16BF, k, filled<__nv_bfloat16>(1), CUDA_R_16BF, k, &one, f, CUDA_R_32F, m));
  expect("SgemmEx", f, sum);
  int *w = filled<int>(2);
  OK(cublasGemmEx_64(h, T, N, m, n, k, &wholeTwo, filled<int8_t>(), CUDA_R_8I, k, filled<int8_t>(1), CUDA_R_8I, k, &wholeOne, w, CUDA_R_32I, m, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
  expect("integer GemmEx", w, sum);
  OK(cublasHSSgemvStridedBatched(h, T, k, m, &two, a, k, 0, b, 1, k, &one, f = filled<float>(2), 1, m, n));
  expect("HSSgemv", f, sum);
  OK(cublasAxpyEx(h, m, &two, CUDA_R_32F, a, CUDA_R_16F, 1, c = filled<__half>(2), CUDA_R_16F, 1, CUDA_R_32F));
  OK(cublasScalEx(h, m, &two, CUDA_R_32F, c, CUDA_R_16F, 1, CUDA_R_32F));
  expect("AxpyEx and ScalEx", c, [](int i, int) { return 4 * at(i, 0) + 2 * at(i, 2); }, m, 1);
  __half r;
  OK(cublasDotEx(h, k, a, CUDA_R_16F, 1, b, CUDA_R_16F, 1, &r, CUDA_R_16F, CUDA_R_32F));
  expect("DotEx", &r, product, 1, 1);
  OK(cublasNrm2Ex(h, 1, a, CUDA_R_16F, 1, &r, CUDA_R_16F, CUDA_R_32F));
  expect("Nrm2Ex", &r, [](int, int) { return fabs(at(0, 0)); }, 1, 1);

  const auto R = CUDA_R_32F, H = CUDA_R_16F;
  __half *e = filled<__half>(3);
  OK(cublasCopyEx(h, m, a, H, 1, c, H, 1));
  OK(cublasSwapEx(h, m, c, H, 1, e, H, 1));
  OK(cublasRotEx(h, m, c, H, 1, e, H, 1, &halfTwo, &halfOne, H, R));
  expect("CopyEx, SwapEx and RotEx", c, [](int i, int) { return 2 * at(i, 3) + at(i, 0); }, m, 1);
  const float swapAndDouble[] = {-1, 0, 2, 2, 0};
  float *g = filled<float>(1), total;
  OK(cublasRotmEx(h, m, f = filled<float>(), R, 1, g, R, 1, swapAndDouble, R, R));
  expect("RotmEx", f, [](int i, int) { return 2 * at(i, 1); }, m, 1);
  OK(cublasAsumEx(h, 2, g, R, 1, &total, R, R));
  int place;
  OK(cublasIamaxEx(h, 5, g + 1, R, 1, &place));
  fprintf(out, "AsumEx %g, IamaxEx %d\n", total, place);

  // Three problems in two groups, which together are all the columns.
  float **lists, *A = filled<float>(), *B = filled<float>(1);
  cudaMallocManaged(&lists, 72);
  f = filled<float>(2);
  for (int p = 0; p < 3; p++) lists[p] = A, lists[3 + p] = B + 2 * p * k, lists[6 + p] = f + 2 * p * m;
  const cublasOperation_t ts[] = {T, T}, ns[] = {N, N};
  const int sixteen[] = {16, 16}, widths[] = {2, 4}, sizes[] = {2, 1};
  const float twos[] = {2, 2}, ones[] = {1, 1};
  OK(cublasSgemmGroupedBatched(h, ts, ns, sixteen, widths, sixteen, twos, lists, sixteen, lists + 3, sixteen, ones, lists + 6, sixteen, 2, sizes));
  expect("grouped", f, sum);
  lists[6] = f = filled<float>(2);
  OK(cublasGemmBatchedEx(h, T, N, m, n, k, &two, (void **)lists, R, k, (void **)lists + 3, R, k, &one, (void **)lists + 6, R, m, 1, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT));
  expect("GemmBatchedEx", f, sum);

  // A graph reads its lists and its scalars in device memory when it runs.
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  float *scalars = filled<float>();
  cudaStreamCreate(&stream);
  OK(cublasSetStream(h, stream));
  OK(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  OK(cublasSgemmBatched(h, T, N, m, n, k, scalars, lists, k, lists + 3, k, scalars + 1, lists + 6, m, 1));
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  scalars[0] = 2, scalars[1] = 1, lists[6] = f = filled<float>(2);
  OK(cudaGraphLaunch(executable, stream));
  expect("captured", f, sum);
  OK(cublasSetPointerMode(h, CUBLAS_POINTER_MODE_HOST));

  const auto U = CUBLAS_FILL_MODE_UPPER;
  const auto L = CUBLAS_SIDE_LEFT;
  const auto D = CUBLAS_DIAG_UNIT;
  cuComplex *z = (cuComplex *)f, unit = {1, 0};
  int info = 0;
  SHOW(cublasSgemm(h, N, N, -1, n, k, &one, A, m, B, k, &one, f, m));
  SHOW(cublasSgemm(h, N, N, m, n, k, &one, A, m - 1, B, k, &one, f, m));
  SHOW(cublasSgemm(h, cublasOperation_t(7), N, m, n, k, &one, A, m, B, k, &one, f, m));
  SHOW(cublasSgemm(h, N, N, 0, n, k, &one, nullptr, 1, nullptr, k, &one, nullptr, 1));
  SHOW(cublasSgemm(h, N, N, m, n, 0, &one, A, m, B, 0, &one, f, m));
  SHOW(cublasSgemm(h, N, N, 0, n, k, &one, A, 0, B, k, &one, f, 0));
  SHOW(cublasSgemm(h, N, N, m, n, k, &zero, nullptr, m, nullptr, k, &one, f, m));
  SHOW(cublasSgemm(h, N, N, m, n, k, nullptr, A, m, B, k, &one, f, m));
  SHOW(cublasSgemm(nullptr, N, N, m, n, k, &one, A, m, B, k, &one, f, m));
  SHOW(cublasSgemmStridedBatched(h, N, N, m, n, k, &one, A, m, 0, B, k, 0, &one, f, m, 0, -1));
  SHOW(cublasGemmEx(h, N, N, m, n, k, &one, A, CUDA_R_32F, m, b, CUDA_R_16F, k, &one, f, CUDA_R_32F, m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  SHOW(cublasGemmEx(h, N, N, m, n, k, &one, A, CUDA_R_32F, m, B, CUDA_R_32F, k, &one, f, CUDA_R_32F, m, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT));
  SHOW(cublasSaxpy(h, -1, &one, A, 1, f, 1));
  SHOW(cublasSaxpy(h, m, &one, A, 0, f, 1));
  SHOW(cublasSscal(h, m, &one, f, -1));
  SHOW(cublasSgbmv(h, N, m, n, 2, 2, &one, A, 4, B, 1, &one, f, 1));
  SHOW(cublasSgbmv(h, N, m, n, -1, 2, &one, A, 4, B, 1, &one, f, 1));
  SHOW(cublasSsymv(h, CUBLAS_FILL_MODE_FULL, n, &one, A, n, B, 1, &one, f, 1));
  SHOW(cublasStbsv(h, U, N, D, n, 2, A, 2, f, 1));
  SHOW(cublasSsyrk(h, U, CUBLAS_OP_C, n, n, &one, A, n, &one, f, n));
  SHOW(cublasCsyrk(h, U, CUBLAS_OP_C, 2, 2, &unit, z + 64, 2, &unit, z, 2));
  SHOW(cublasCherk(h, U, T, 2, 2, &one, z + 64, 2, &one, z, 2));
  SHOW(cublasStrmm(h, L, U, N, D, m, n, &one, A, m, B, m, f, m - 1));
  SHOW(cublasSdgmm(h, L, m, n, A, m, B, 0, f, m));
  SHOW(cublasSmatinvBatched(h, 33, lists, 33, lists + 6, 33, w, 1));
  SHOW(cublasSgetrsBatched(h, N, n, 1, lists, n - 1, nullptr, lists + 6, n, &info, 1));
  SHOW(info);
  SHOW(cublasSgetrsBatched(h, N, n, 1, lists, n, nullptr, lists + 6, n - 1, &info, 1));
  SHOW(info);
  SHOW(cublasSetMathMode(h, CUBLAS_TF32_TENSOR_OP_MATH));
  SHOW(cublasSetMathMode(h, cublasMath_t(77)));
  SHOW(cublasSetPointerMode(h, cublasPointerMode_t(2)));
  SHOW(cublasSetSmCountTarget(h, -1));
  SHOW(cublasSetWorkspace(h, f + 1, 256));
  OK(cudaDeviceSynchronize());
}

static void lightweight(cublasLtHandle_t h) {
  cublasLtMatmulDesc_t op;
  cublasLtMatrixLayout_t a, b, d;
  cublasLtMatmulPreferenceOpaque_t preference;
  OK(cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  OK(cublasLtMatrixLayoutCreate(&a, CUDA_R_32F, k, m, k));
  OK(cublasLtMatrixLayoutCreate(&b, CUDA_R_32F, k, n, k));
  OK(cublasLtMatrixLayoutCreate(&d, CUDA_R_32F, m, n, m));
  OK(cublasLtMatmulPreferenceInit(&preference));
  const auto set = [&](cublasLtMatmulDescAttributes_t which, auto value) { OK(cublasLtMatmulDescSetAttribute(op, which, &value, sizeof value)); };
  float *A = filled<float>(), *B = filled<float>(1), *C = filled<float>(2), *D = filled<float>(), *bias = filled<float>(3), *aux = filled<float>();
  const float alpha = .125f, beta = 1;
  set(CUBLASLT_MATMUL_DESC_TRANSA, T);
  const auto run = [&](cublasLtEpilogue_t epilogue) {
    cublasLtMatmulHeuristicResult_t choice;
    int count = 0;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue & (CUBLASLT_EPILOGUE_BIAS | CUBLASLT_EPILOGUE_BGRADB) ? bias : nullptr);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, epilogue & 128 ? aux : nullptr);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t(!(epilogue & 128) ? 0 : epilogue & (2 | 8) ? 128 : m));
    OK(cublasLtMatmulAlgoGetHeuristic(h, op, a, b, d, d, &preference, 1, &choice, &count));
    OK(count - 1);
    OK(cublasLtMatmul(h, op, &alpha, A, a, B, b, &beta, C, d, D, d, &choice.algo, nullptr, 0, 0));
    return D;
  };
  const auto plain = [](int i, int j) { return product(i, j) / 8 + at(i + j * m, 2); };
  const auto biased = [&](int i, int j) { return plain(i, j) + at(i, 3); };
  expect("plain", run(CUBLASLT_EPILOGUE_DEFAULT), plain);
  expect("bias", run(CUBLASLT_EPILOGUE_BIAS), biased);
  expect("ReLU", run(CUBLASLT_EPILOGUE_RELU_BIAS), [&](int i, int j) { return fmax(biased(i, j), 0); });
  expect("GELU", run(CUBLASLT_EPILOGUE_GELU_AUX_BIAS), [&](int i, int j) { return gelu(biased(i, j)); });
  expect("GELU's input", aux, biased);
  expect("GELU's slope", run(CUBLASLT_EPILOGUE_DGELU), [&](int i, int j) { return plain(i, j) * (gelu(biased(i, j) + .01) - gelu(biased(i, j) - .01)) / .02; });
  run(CUBLASLT_EPILOGUE_RELU_AUX_BIAS);
  expect("ReLU's slope", run(CUBLASLT_EPILOGUE_DRELU), [&](int i, int j) { return biased(i, j) > 0 ? plain(i, j) : biased(i, j) < 0 ? 0 : D[i + j * m]; });
  OK(cublasLtMatrixLayoutInit(a, CUDA_R_32F, m, k, m));
  OK(cublasLtMatrixLayoutInit(b, CUDA_R_32F, n, k, n));
  set(CUBLASLT_MATMUL_DESC_TRANSA, N), set(CUBLASLT_MATMUL_DESC_TRANSB, T);
  run(CUBLASLT_EPILOGUE_BGRADB);
  expect("sums of B", bias, [](int j, int) { float s = 0; for (int l = 0; l < k; l++) s += at(j + l * n, 1); return s; }, n, 1);

  // By rows, A needs no transposition, B does, and the result is the transpose.
  const cublasLtOrder_t byRows = CUBLASLT_ORDER_ROW;
  OK(cublasLtMatrixLayoutInit(b, CUDA_R_32F, n, k, k));
  OK(cublasLtMatrixLayoutInit(d, CUDA_R_32F, m, n, n));
  for (auto layout : {a, b, d}) OK(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &byRows, sizeof byRows));
  expect("by rows", run(CUBLASLT_EPILOGUE_DEFAULT), [](int j, int i) { return product(i, j) / 8 + at(j + i * n, 2); }, n, m);

  for (int which = 0; which < 39; which++) {
    size_t sizes[3] = {};
    cublasLtMatmulDescGetAttribute(op, cublasLtMatmulDescAttributes_t(which), nullptr, 0, sizes);
    if (which < 9) cublasLtMatrixLayoutGetAttribute(a, cublasLtMatrixLayoutAttribute_t(which), nullptr, 0, sizes + 1);
    if (which < 13) cublasLtMatmulPreferenceGetAttribute(&preference, cublasLtMatmulPreferenceAttributes_t(which), nullptr, 0, sizes + 2);
    fprintf(out, "%zu%zu%zu%c", sizes[0], sizes[1], sizes[2], which == 38 ? '\n' : ' ');
  }
  SHOW(cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_TRANSA, &T, 2));
  SHOW(cublasLtMatmul(h, op, &alpha, A, b, B, b, &beta, C, d, D, d, nullptr, nullptr, 0, 0));
  SHOW(cublasLtMatmulDescDestroy(op));
  SHOW(cublasLtDestroy(h));
}

int main() {
  out = fdopen(dup(1), "w");
  setbuf(out, nullptr);
  if (!freopen("/dev/null", "w", stdout)) return 1;
  cublasHandle_t h;
  cublasLtHandle_t lt;
  OK(cublasCreate(&h));
  OK(cublasLtCreate(&lt));
  mixed(h);
  lightweight(lt);
}
