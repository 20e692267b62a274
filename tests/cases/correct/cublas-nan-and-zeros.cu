// What NaN, infinity and zero factors do in cuBLAS. BLAS libraries skip work at a zero, and a GPU seldom does.
// expect: clean
// flags: -lcublas
#include <cublas_v2.h>

#include <cmath>
#include <cstdio>
#include <vector>

using Values = std::vector<float>;

static float* up(const Values& values) {
  float* device;
  cudaMalloc(&device, values.size() * sizeof(float));
  cudaMemcpy(device, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  return device;
}
static cuComplex* pairs(float* values) { return reinterpret_cast<cuComplex*>(values); }

static void show(const char* label, const Values& values) {
  printf("%s:", label);
  for (const float value : values) std::isnan(value) ? printf(" nan") : printf(" %g", value + 0.0F);
  printf("\n");
}

template <class Routine>
static void update(const char* label, Values values, Routine routine) {
  float* device = up(values);
  routine(device);
  cudaMemcpy(values.data(), device, values.size() * sizeof(float), cudaMemcpyDeviceToHost);
  show(label, values);
}

int main() {
  cublasHandle_t h;
  cublasCreate(&h);
  const float nan = NAN, inf = INFINITY, zero = 0, one = 1;
  Values longer(5000, 2);
  longer[0] = longer[700] = longer[4999] = nan;
  longer[1500] = longer[3000] = 5;
  longer[2500] = longer[4000] = 1;
  for (const Values& values : {Values{1, nan, 3, 2}, {nan, 1, 3, 2}, {3, 1, 2, nan}, {nan, nan, nan, nan}, {nan, 0, 0, nan},
                               {nan, nan, 0, 0}, {nan, inf, inf, nan}, {nan, nan, inf, inf}, {1, -inf, inf, 1}, {3, 3, 5, 0}, longer}) {
    const int n = static_cast<int>(values.size());
    float* x = up(values);
    int at[4];
    float norms[3];
    cublasIsamax(h, n, x, 1, &at[0]);
    cublasIsamin(h, n, x, 1, &at[1]);
    cublasIcamax(h, n / 2, pairs(x), 1, &at[2]);
    cublasIcamin(h, n / 2, pairs(x), 1, &at[3]);
    cublasSasum(h, n, x, 1, &norms[0]);
    cublasSnrm2(h, n, x, 1, &norms[1]);
    cublasScnrm2(h, n / 2, pairs(x), 1, &norms[2]);
    show("of", {values.begin(), values.begin() + 4});
    printf("  amax %d, amin %d; as pairs %d, %d\n", at[0], at[1], at[2], at[3]);
    show("  asum, nrm2, nrm2 as pairs", {norms, norms + 3});
  }

  const Values odd{1, nan, inf, -4}, plain{1, 2, 3, 4};
  for (const float by : {zero, one, nan, inf}) {
    show("by", {by});
    const cuComplex complex{by, 0};
    update("  scal", odd, [&](float* x) { cublasSscal(h, 4, &by, x, 1); });
    update("  complex scal", odd, [&](float* x) { cublasCscal(h, 2, &complex, pairs(x), 1); });
    update("  real scal of pairs", odd, [&](float* x) { cublasCsscal(h, 2, &by, pairs(x), 1); });
    update("  axpy", plain, [&](float* y) { cublasSaxpy(h, 4, &by, up(odd), 1, y, 1); });
  }
  update("rot by nothing", plain, [&](float* y) { cublasSrot(h, 4, up(odd), 1, y, 1, &one, &zero); });

  // Each has a zero in a vector, which meets NaN or infinity.
  const auto N = CUBLAS_OP_N;
  const auto L = CUBLAS_FILL_MODE_LOWER;
  const auto D = CUBLAS_DIAG_NON_UNIT;
  float *a = up(odd), *x = up({0, 1}), *wild = up({1, nan});
  update("gemv", {1, 2}, [&](float* y) { cublasSgemv(h, N, 2, 2, &one, a, 2, x, 1, &one, y, 1); });
  update("gemv with alpha 0", {1, 2}, [&](float* y) { cublasSgemv(h, N, 2, 2, &zero, a, 2, x, 1, &one, y, 1); });
  update("gemv with beta 0", {nan, inf}, [&](float* y) { cublasSgemv(h, N, 2, 2, &one, up(plain), 2, x, 1, &zero, y, 1); });
  update("gbmv", {1, 2}, [&](float* y) { cublasSgbmv(h, N, 2, 2, 1, 0, &one, a, 2, x, 1, &one, y, 1); });
  update("symv", {1, 2}, [&](float* y) { cublasSsymv(h, L, 2, &one, a, 2, x, 1, &one, y, 1); });
  update("symv with beta 0", {nan, inf}, [&](float* y) { cublasSsymv(h, L, 2, &one, up(plain), 2, x, 1, &zero, y, 1); });
  update("trmv", {0, 1}, [&](float* y) { cublasStrmv(h, L, N, D, 2, a, 2, y, 1); });
  update("trsv", {0, 1}, [&](float* y) { cublasStrsv(h, L, N, D, 2, a, 2, y, 1); });
  update("ger", plain, [&](float* m) { cublasSger(h, 2, 2, &one, wild, 1, x, 1, m, 2); });
  update("ger with alpha 0", plain, [&](float* m) { cublasSger(h, 2, 2, &zero, wild, 1, x, 1, m, 2); });
  update("syr", plain, [&](float* m) { cublasSsyr(h, L, 2, &one, up({0, nan}), 1, m, 2); });
  update("spr", {1, 2, 3}, [&](float* m) { cublasSspr(h, L, 2, &one, up({0, nan}), 1, m); });
  update("syr2", plain, [&](float* m) { cublasSsyr2(h, L, 2, &one, up({0, nan}), 1, x, 1, m, 2); });
  update("spr2", {1, 2, 3}, [&](float* m) { cublasSspr2(h, L, 2, &one, up({0, nan}), 1, x, 1, m); });
  update("her", {1, 0, 2, 2, 3, 3, 4, 0}, [&](float* m) { cublasCher(h, L, 2, &one, pairs(up({0, 0, nan, 1})), 1, pairs(m), 2); });
  update("gemm", plain, [&](float* c) { cublasSgemm(h, N, N, 2, 2, 2, &one, a, 2, up({0, 1, 1, 0}), 2, &one, c, 2); });
  update("gemm with beta 0", odd, [&](float* c) { cublasSgemm(h, N, N, 2, 2, 2, &one, up(plain), 2, up(plain), 2, &zero, c, 2); });
  update("syrk with beta 0", odd, [&](float* c) { cublasSsyrk(h, L, N, 2, 2, &one, up(plain), 2, &zero, c, 2); });
  update("geam with beta 0", plain, [&](float* c) { cublasSgeam(h, N, N, 2, 2, &one, up(plain), 2, &zero, a, 2, c, 2); });
}
