// cuBLAS routines on small integers, each against the plain loop that defines it.
// expect: clean
// flags: -lcublas
#include <cublas_v2.h>

#include <complex>
#include <cstdio>

using Complex = std::complex<double>;
constexpr int N = 3;

static void expect(const char* name, cublasStatus_t status, const Complex* got, Complex (*want)(int, int), int columns = N) {
  cudaDeviceSynchronize();
  bool same = status == CUBLAS_STATUS_SUCCESS;
  for (int at = 0; at < N * columns; ++at) same = same && std::abs(got[at] - want(at % N, at / N)) < 1e-9;
  std::printf("%s %s\n", name, same ? "right" : "WRONG");
}

static Complex a(int i, int j) { return {1.0 + i + 2 * j, 1.0 * i - 3 * j}; }
static Complex upper(int i, int j) { return i <= j ? a(i, j) : 0; }
static Complex hermitian(int i, int j) { return i < j ? a(i, j) : i > j ? std::conj(a(j, i)) : a(i, i).real(); }
static Complex symmetric(int i, int j) { return i < j ? a(i, j) : a(j, i); }
static Complex adjoint(int i, int j) { return std::conj(a(j, i)); }
template <Complex (*F)(int, int), Complex (*G)(int, int)>
static Complex product(int i, int j) { return F(i, 0) * G(0, j) + F(i, 1) * G(1, j) + F(i, 2) * G(2, j); }

int main() {
  cublasHandle_t h;
  cublasCreate(&h);
  Complex *x, *y;
  cudaMallocManaged(&x, N * N * sizeof *x);
  cudaMallocManaged(&y, N * N * sizeof *y);
  auto *A = reinterpret_cast<cuDoubleComplex*>(x), *C = reinterpret_cast<cuDoubleComplex*>(y), **lists = &A;
  cudaMallocManaged(&lists, 2 * sizeof *lists);
  lists[0] = A, lists[1] = C;
  for (int at = 0; at < N * N; ++at) x[at] = a(at % N, at / N);
  const cuDoubleComplex one{1, 0}, zero{0, 0};
  const double two = 2, none = 0;
  const auto n = CUBLAS_OP_N, c = CUBLAS_OP_C;
  const auto up = CUBLAS_FILL_MODE_UPPER;
  const auto left = CUBLAS_SIDE_LEFT;
  const auto diagonal = CUBLAS_DIAG_NON_UNIT;

  expect("gemm_64", cublasZgemm_64(h, c, n, N, N, N, &one, A, N, A, N, &zero, C, N), y, product<adjoint, a>);
  expect("gemmBatched", cublasZgemmBatched(h, n, n, N, N, N, &one, lists, N, lists, N, &zero, lists + 1, N, 1), y, product<a, a>);
  expect("hemm", cublasZhemm(h, left, up, N, N, &one, A, N, A, N, &zero, C, N), y, product<hermitian, a>);
  expect("symm", cublasZsymm(h, CUBLAS_SIDE_RIGHT, up, N, N, &one, A, N, A, N, &zero, C, N), y, product<a, symmetric>);
  expect("hemv", cublasZhemv(h, up, N, &one, A, N, A, 1, &zero, C, 1), y, product<hermitian, a>, 1);
  expect("geam", cublasZgeam(h, c, n, N, N, &one, A, N, &zero, A, N, C, N), y, adjoint);
  expect("copy", cublasZcopy(h, N * N, A, 1, C, 1), y, a);
  expect("trmv", cublasZtrmv(h, up, n, diagonal, N, A, N, C, 1), y, product<upper, a>, 1);
  expect("trsv", cublasZtrsv(h, up, n, diagonal, N, A, N, C, 1), y, a);
  for (int at = 0; at < N * N; ++at) y[at] = product<upper, a>(at % N, at / N);
  expect("trsm", cublasZtrsm(h, left, up, n, diagonal, N, N, &one, A, N, C, N), y, a);
  expect("dscal", cublasZdscal(h, N * N, &two, C, 1), y, [](int i, int j) { return 2.0 * a(i, j); });
  expect("gerc", cublasZgerc(h, N, N, &one, A, 1, A, 1, C, N), y,
         [](int i, int j) { return 2.0 * a(i, j) + a(i, 0) * adjoint(0, j); });
  expect("herk", cublasZherk(h, CUBLAS_FILL_MODE_LOWER, n, N, N, &two, A, N, &none, C, N), y,
         [](int i, int j) { return 2.0 * product<a, adjoint>(i, j); }, 1);

  cuDoubleComplex dot;
  double sum;
  int64_t least;
  cublasZdotc(h, N, A, 1, A + N, 1, &dot);
  cublasDzasum(h, N, A, 1, &sum);
  cublasIzamin_64(h, N, A + N, 1, &least);
  const bool right = Complex(dot.x, dot.y) == product<adjoint, a>(0, 1) && sum == 1 + 3 + 5 && least == 1;
  std::printf("reductions %s\n", right ? "right" : "WRONG");
  cublasDestroy(h);
}
