// Each result is compared with its definition, worked out on the host. Only what differs is printed.
// expect: clean
// flags: -lcufft -lcusolver -lcusparse -lcublasLt -lnvrtc -DDISABLE_CUSPARSE_DEPRECATED
#include <cublasLt.h>
#include <cuda_fp16.h>
#include <cufftXt.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvrtc.h>

#include <complex>
#include <functional>

#include "arrays.h"

using Z = std::complex<double>;
using Matrix = std::function<Z(int, int)>;
using std::vector;

static int compared = 0;
#define OK(...) ((__VA_ARGS__) != 0 ? void(printf("line %d fails\n", __LINE__)) : void())
#define SAME(...) same(__LINE__, __VA_ARGS__)

static void same(int line, int rows, int columns, const Matrix& got, const Matrix& wanted) {
  ++compared;
  for (int n = 0; n < rows * columns; ++n) {
    if (!(abs(got(n % rows, n / rows) - wanted(n % rows, n / rows)) < 1e-8))
      return void(printf("line %d differs\n", line));
  }
}

template <class T>
static Matrix fetch(const T* device, int rows, int columns = 1) {
  vector<T> host(rows * columns);
  cudaMemcpy(host.data(), device, host.size() * sizeof(T), cudaMemcpyDefault);
  return [=](int i, int j) { return Z(std::conditional_t < sizeof(T) == 2, double, T > (host[i + j * rows])); };
}

static Z* place(int rows, int columns, const Matrix& a) {
  vector<Z> host;
  for (int n = 0; n < rows * columns; ++n) host.push_back(a(n % rows, n / rows));
  return upload(host);
}

static Matrix product(Matrix a, Matrix b, int inner) {
  return [=](int i, int j) {
    Z sum;
    for (int k = 0; k < inner; ++k) sum += a(i, k) * b(k, j);
    return sum;
  };
}

static Matrix adjoint(Matrix a) {
  return [=](int i, int j) { return conj(a(j, i)); };
}
static Matrix diagonal(Matrix values) {
  return [=](int i, int j) { return i == j ? values(i, 0) : 0; };
}
static Z mixed(int i, int j) { return {sin(i * i + 3 * j + 1), cos(2 * i + j * j)}; }
static Z hermitian(int i, int j) { return mixed(i, j) + conj(mixed(j, i)) + Z(i == j ? 9 : 0); }
static Z identity(int i, int j) { return i == j; }
static cuDoubleComplex* raw(Z* address) { return (cuDoubleComplex*)address; }

static Matrix fourier(int n, int sign) {
  return [=](int i, int j) { return std::polar(1.0, sign * 2 * M_PI * (i * j % n) / n); };
}

static void transforms() {
  cufftHandle plan;
  for (int n : {1, 2, 43, 47, 2 * 53, 360, 1009}) {
    Z* data = place(n, 1, mixed);
    cufftPlan1d(&plan, n, CUFFT_Z2Z, 1);
    OK(cufftExecZ2Z(plan, raw(data), raw(data), CUFFT_INVERSE));
    SAME(n, 1, fetch(data, n), product(fourier(n, 1), mixed, n));
  }
  for (int n : {1, 2, 6, 8, 9, 2 * 47}) {  // Real numbers, which are every second double.
    int room = n;
    Z *data = place(n, 1, mixed), *spectrum = allocate<Z>(n / 2 + 1);
    const Matrix real = [](int i, int j) { return mixed(i, j).real(); };
    cufftPlanMany(&plan, 1, &n, &room, 2, 1, &room, 1, 1, CUFFT_D2Z, 1);
    OK(cufftExecD2Z(plan, (double*)data, raw(spectrum)));
    SAME(n / 2 + 1, 1, fetch(spectrum, n / 2 + 1), product(fourier(n, -1), real, n));
    cufftPlanMany(&plan, 1, &n, &room, 1, 1, &room, 2, 1, CUFFT_Z2D, 1);
    OK(cufftExecZ2D(plan, raw(spectrum), (double*)data));
    SAME(n, 1, fetch(data, n), [&](int i, int j) { return Z(n * mixed(i, j).real(), mixed(i, j).imag()); });
  }
  const vector<__half> wave{1, 0, 0, 1, -1, 0, 0, -1};
  __half* halves = upload(wave);
  long long four = 4;
  size_t bytes;
  cufftCreate(&plan);
  OK(cufftXtMakePlanMany(plan, 1, &four, nullptr, 1, 0, CUDA_C_16F, nullptr, 1, 0, CUDA_C_16F, 1, &bytes, CUDA_C_16F));
  OK(cufftXtExec(plan, halves, halves, CUFFT_FORWARD));
  SAME(8, 1, fetch(halves, 8), [](int i, int) { return i == 2 ? 4 : 0; });

  // Two real dimensions, captured in a graph, and back again.
  const Matrix real = [](int i, int j) { return mixed(i, j).real(); };
  vector<double> host;
  for (int n = 0; n < 21 * 59; ++n) host.push_back(real(n % 21, n / 21).real());
  double* image = upload(host);
  Z* spectrum = allocate<Z>(11 * 59);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamCreate(&stream);
  cufftPlan2d(&plan, 59, 21, CUFFT_D2Z);
  cufftSetStream(plan, stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  OK(cufftExecD2Z(plan, image, raw(spectrum)));
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&ready, graph);
  cudaGraphLaunch(ready, stream);
  SAME(11, 59, fetch(spectrum, 11, 59), product(product(fourier(21, -1), real, 21), fourier(59, -1), 59));
  cufftPlan2d(&plan, 59, 21, CUFFT_Z2D);
  OK(cufftExecZ2D(plan, raw(spectrum), image));
  SAME(21, 59, fetch(image, 21, 59), [&](int i, int j) { return real(i, j) * (21.0 * 59); });
}

/// Each element is weighted by its offset on the way in, and conjugated on the way out.
static void callbacks() {
  const char* source = R"(
    __device__ double weigh(void* data, unsigned long long offset, void* weights, void*) {
      return ((double*)data)[offset] * ((double*)weights)[offset];
    }
    __device__ void mirror(void* data, unsigned long long offset, double2 value, void*, void*) {
      ((double2*)data)[offset] = {value.x, -value.y};
    })";
  const char* options[] = {"-arch=compute_90", "-dlto", "-rdc=true"};
  nvrtcProgram program;
  size_t bytes;
  nvrtcCreateProgram(&program, source, "callbacks.cu", 0, nullptr, nullptr);
  OK(nvrtcCompileProgram(program, 3, options));
  nvrtcGetLTOIRSize(program, &bytes);
  vector<char> code(bytes);
  nvrtcGetLTOIR(program, code.data());

  const vector<double> host = pattern<double>(16);
  void* weights = upload(host);
  Z* spectra = allocate<Z>(8);
  int six = 6;
  cufftHandle plan;
  cufftCreate(&plan);
  OK(cufftXtSetJITCallback(plan, "weigh", code.data(), code.size(), CUFFT_CB_LD_REAL_DOUBLE, &weights));
  OK(cufftXtSetJITCallback(plan, "mirror", code.data(), code.size(), CUFFT_CB_ST_COMPLEX_DOUBLE, nullptr));
  OK(cufftMakePlanMany(plan, 1, &six, &six, 1, 8, &six, 2, 1, CUFFT_D2Z, 2, &bytes));
  OK(cufftExecD2Z(plan, upload(host), raw(spectra)));
  const Matrix squares = [&](int i, int j) { return host[i + 8 * j] * host[i + 8 * j]; };
  SAME(2, 4, fetch(spectra, 2, 4), adjoint(product(fourier(6, -1), squares, 6)));
  OK(cufftDestroy(plan));
}

static void factorisations() {
  cusolverDnHandle_t h;
  cusolverDnCreate(&h);
  gesvdjInfo_t jacobi;
  cusolverDnCreateGesvdjInfo(&jacobi);
  const auto L = CUBLAS_FILL_MODE_LOWER;
  const auto V = CUSOLVER_EIG_MODE_VECTOR;
  const auto C = CUDA_C_64F;
  const int room = 1 << 16;
  auto* work = allocate<cuDoubleComplex>(room);
  vector<char> host(room);
  int *info = allocate<int>(1), *pivots = allocate<int>(4);
  double* s = allocate<double>(5);
  Z *a, *b, *u = allocate<Z>(25), *v = allocate<Z>(25);

  OK(cusolverDnZheevd(h, V, L, 4, raw(a = place(4, 4, hermitian)), 4, s, work, room, info));
  SAME(4, 4, product(hermitian, fetch(a, 4, 4), 4), product(fetch(a, 4, 4), diagonal(fetch(s, 4)), 4));
  const Matrix mass = [](int i, int j) { return i == j ? 2.0 + i : 0.5; };
  OK(cusolverDnZhegvd(h, CUSOLVER_EIG_TYPE_1, V, L, 4, raw(a = place(4, 4, hermitian)), 4, raw(place(4, 4, mass)), 4, s,
                      work, room, info));
  SAME(4, 4, product(hermitian, fetch(a, 4, 4), 4),
       product(mass, product(fetch(a, 4, 4), diagonal(fetch(s, 4)), 4), 4));
  OK(cusolverDnXgeev(h, nullptr, CUSOLVER_EIG_MODE_NOVECTOR, V, 4, C, place(4, 4, mixed), 4, C, u, C, nullptr, 1, C, v,
                     4, C, work, room, host.data(), room, info));
  SAME(4, 4, product(mixed, fetch(v, 4, 4), 4), product(fetch(v, 4, 4), diagonal(fetch(u, 4)), 4));

  OK(cusolverDnZgesvd(h, 'O', 'A', 5, 3, raw(a = place(5, 3, mixed)), 5, s, nullptr, 1, raw(v), 3, work, room, nullptr,
                      info));
  SAME(5, 3, product(product(fetch(a, 5, 3), diagonal(fetch(s, 3)), 3), fetch(v, 3, 3), 3), mixed);
  OK(cusolverDnZgesvdj(h, V, 0, 3, 5, raw(place(3, 5, mixed)), 3, s, raw(u), 3, raw(v), 5, work, room, info, jacobi));
  SAME(3, 5, product(product(fetch(u, 3, 3), diagonal(fetch(s, 3)), 3), adjoint(fetch(v, 5, 5)), 3), mixed);
  SAME(5, 5, product(fetch(v, 5, 5), adjoint(fetch(v, 5, 5)), 5), identity);
  double residuals[2];
  OK(cusolverDnZgesvdaStridedBatched(h, V, 2, 4, 2, raw(place(4, 4, mixed)), 4, 8, s, 2, raw(u), 4, 8, raw(v), 2, 4,
                                     work, room, pivots, residuals, 2));
  SAME(4, 2, product(product(fetch(u + 8, 4, 2), diagonal(fetch(s + 2, 2)), 2), adjoint(fetch(v + 4, 2, 2)), 2),
       [](int i, int j) { return mixed(i, j + 2); });

  OK(cusolverDnZgeqrf(h, 5, 3, raw(a = place(5, 3, mixed)), 5, raw(u), work, room, info));
  OK(cusolverDnZunmqr(h, CUBLAS_SIDE_LEFT, CUBLAS_OP_C, 5, 3, 3, raw(a), 5, raw(u), raw(b = place(5, 3, mixed)), 5,
                      work, room, info));
  SAME(5, 3, fetch(b, 5, 3), [r = fetch(a, 5, 3)](int i, int j) { return i <= j ? r(i, j) : 0; });

  for (const auto& [m, n] : {std::pair(7, 7), std::pair(9, 5), std::pair(3, 11)}) {  // LU with no pivots.
    OK(cusolverDnZgetrf(h, m, n, raw(a = place(m, n, hermitian)), m, work, nullptr, info));
    const Matrix both = fetch(a, m, n);
    const Matrix lower = [&](int i, int j) { return i > j ? both(i, j) : identity(i, j); };
    SAME(m, n, product(lower, [&](int i, int j) { return i <= j ? both(i, j) : 0; }, std::min(m, n)), hermitian);
  }

  const Matrix symmetric = [](int i, int j) { return i == j ? 0 : mixed(i, j) + mixed(j, i); };
  OK(cusolverDnZsytrf(h, L, 4, raw(a = place(4, 4, symmetric)), 4, pivots, work, room, info));
  vector<int64_t> wide;
  for (int n = 0; n < 4; ++n) wide.push_back(int64_t(fetch(pivots, 4)(n, 0).real()));
  OK(cusolverDnXsytrs(h, L, 4, 2, C, a, 4, upload(wide), C, b = place(4, 2, mixed), 4, work, room, host.data(), room,
                      info));
  SAME(4, 2, product(symmetric, fetch(b, 4, 2), 4), mixed);
}

/// Three blocks of 2 by 2, the upper right one being empty.
static Z blocky(int i, int j) { return i < 2 && j >= 2 ? 0 : hermitian(i, j); }

static void sparseMatrices() {
  cusparseHandle_t h;
  cusparseCreate(&h);
  const auto I = CUSPARSE_INDEX_32I, WIDE = CUSPARSE_INDEX_64I;
  const auto ZERO = CUSPARSE_INDEX_BASE_ZERO;
  const auto C = CUDA_C_64F;
  const auto N = CUSPARSE_OPERATION_NON_TRANSPOSE, H = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
  const Z one = 1, zero = 0;
  char* work = allocate<char>(1 << 20);
  const auto entries = [](vector<int> rows, vector<int> columns) {
    return place(int(rows.size()), 1, [&](int n, int) { return columns[n] < 0 ? 0 : blocky(rows[n], columns[n]); });
  };
  const vector<int> rows{0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}, columns{0, 1, 0, 1, 0, 1, 2, 3, 0, 1, 2, 3};
  int *offsets = upload<int>({0, 2, 4, 8, 12}), *indices = upload(columns);
  Z* values = entries(rows, columns);

  cusparseMatDescr_t plain;
  cusparseCreateMatDescr(&plain);
  int *blockOffsets = allocate<int>(3), *blockIndices = allocate<int>(3), count;
  Z *blocks = allocate<Z>(12), *x = place(4, 3, mixed), *y = allocate<Z>(16);
  const auto BY = CUSPARSE_DIRECTION_COLUMN;
  OK(cusparseXcsr2bsrNnz(h, BY, 4, 4, plain, offsets, indices, 2, plain, blockOffsets, &count));
  OK(cusparseZcsr2bsr(h, BY, 4, 4, plain, raw(values), offsets, indices, 2, plain, raw(blocks), blockOffsets,
                      blockIndices));
  OK(cusparseZbsrmv(h, BY, N, 2, 2, count, (cuDoubleComplex*)&one, plain, raw(blocks), blockOffsets, blockIndices, 2,
                    raw(x), (cuDoubleComplex*)&zero, raw(y)));
  SAME(4, 1, fetch(y, 4), product(blocky, mixed, 4));

  cusparseSpMatDescr_t formats[6];
  cusparseCreateCsr(&formats[0], 4, 4, 12, offsets, indices, values, I, I, ZERO, C);
  cusparseCreateCoo(&formats[1], 4, 4, 12, upload(rows), indices, values, I, ZERO, C);
  cusparseCreateCsc(&formats[2], 4, 4, 12, upload<int64_t>({1, 5, 9, 11, 13}),
                    upload<int64_t>({1, 2, 3, 4, 1, 2, 3, 4, 3, 4, 3, 4}),
                    entries({0, 1, 2, 3, 0, 1, 2, 3, 2, 3, 2, 3}, {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3}), WIDE, WIDE,
                    CUSPARSE_INDEX_BASE_ONE, C);
  cusparseCreateBsr(&formats[3], 2, 2, 3, 2, 2, blockOffsets, blockIndices, blocks, I, I, ZERO, C, CUSPARSE_ORDER_COL);
  cusparseCreateBlockedEll(&formats[4], 4, 4, 2, 4, upload<int>({0, -1, 0, 1}),
                           place(4, 4, [](int i, int j) { return blocky(j, i); }), I, ZERO, C);
  const vector<int> sliced{0, 0, 0, 1, 1, 1, -1, -1, 2, -1, -1, 3, 0, -1, -1, 1, -1, -1, 2, -1, -1, 3, -1, -1};
  vector<int> slicedRows;
  for (int n = 0; n < 24; ++n) slicedRows.push_back(n / 12 * 3 + n % 3);
  cusparseCreateSlicedEll(&formats[5], 4, 4, 12, 24, 3, upload<int>({0, 12, 24}), upload(sliced),
                          entries(slicedRows, sliced), I, I, ZERO, C);
  cusparseDnMatDescr_t right, result;
  cusparseCreateDnMat(&right, 4, 3, 4, x, C, CUSPARSE_ORDER_COL);
  cusparseCreateDnMat(&result, 4, 3, 4, y, C, CUSPARSE_ORDER_COL);
  for (const auto a : formats) {
    OK(cusparseSpMM(h, H, N, &one, a, right, &zero, result, C, CUSPARSE_SPMM_ALG_DEFAULT, work));
    SAME(4, 3, fetch(y, 4, 3), product(adjoint(blocky), mixed, 4));
  }

  const Matrix lower = [](int i, int j) { return j <= i ? hermitian(i, j) : 0; };
  cusparseSpSMDescr_t plan;
  cusparseSpSM_createDescr(&plan);
  OK(cusparseSpSM_analysis(h, H, N, &one, formats[0], right, result, C, CUSPARSE_SPSM_ALG_DEFAULT, plan, work));
  OK(cusparseSpSM_solve(h, H, N, &one, formats[0], right, result, C, CUSPARSE_SPSM_ALG_DEFAULT, plan));
  SAME(4, 3, product(adjoint(lower), fetch(y, 4, 3), 4), mixed);

  bsrsm2Info_t info;
  cusparseCreateBsrsm2Info(&info);
  const auto policy = CUSPARSE_SOLVE_POLICY_NO_LEVEL;
  OK(cusparseZbsrsm2_analysis(h, BY, N, N, 2, 3, count, plain, raw(blocks), blockOffsets, blockIndices, 2, info, policy,
                              work));
  OK(cusparseZbsrsm2_solve(h, BY, N, N, 2, 3, count, (cuDoubleComplex*)&one, plain, raw(blocks), blockOffsets,
                           blockIndices, 2, info, raw(x), 4, raw(y), 4, policy, work));
  SAME(4, 3, product(lower, fetch(y, 4, 3), 4), mixed);

  // With a full triangle, the incomplete factor is the complete one.
  csric02Info_t factors;
  cusparseCreateCsric02Info(&factors);
  OK(cusparseZcsric02(h, 4, 12, plain, raw(values), offsets, indices, factors, policy, work) ==
     CUSPARSE_STATUS_SUCCESS);
  OK(cusparseZcsric02_analysis(h, 4, 12, plain, raw(values), offsets, indices, factors, policy, work));
  OK(cusparseZcsric02(h, 4, 12, plain, raw(values), offsets, indices, factors, policy, work));
  cusparseCreateDnMat(&result, 4, 4, 4, y, C, CUSPARSE_ORDER_COL);
  OK(cusparseSparseToDense(h, formats[0], result, CUSPARSE_SPARSETODENSE_ALG_DEFAULT, work));
  const Matrix factor = [all = fetch(y, 4, 4)](int i, int j) { return j <= i ? all(i, j) : 0; };
  SAME(4, 4, product(factor, adjoint(factor), 4), hermitian);

  const auto band = [](int offset) {
    return raw(place(4, 1, [=](int i, int) { return i + offset < 0 || i + offset > 3 ? 0 : mixed(i, i + offset); }));
  };
  OK(cusparseZgtsv2(h, 4, 3, band(-1), band(0), band(1), raw(x), 4, work));
  SAME(4, 3, product([](int i, int j) { return abs(i - j) < 2 ? mixed(i, j) : 0; }, fetch(x, 4, 3), 4), mixed);

  // Only the elements that the indices name need values.
  cusparseSpVecDescr_t few;
  cusparseDnVecDescr_t many;
  cusparseCreateSpVec(&few, 9, 2, upload<int>({7, 2}), place(2, 1, mixed), I, ZERO, C);
  cusparseCreateDnVec(&many, 9, allocate<Z>(9), C);
  Z dot;
  OK(cusparseScatter(h, few, many));
  OK(cusparseSpVV(h, H, few, many, &dot, C, work));
  SAME(1, 1, [&](int, int) { return dot; }, product(adjoint(mixed), mixed, 2));
}

static void algorithms() {
  cublasLtHandle_t h;
  cublasLtCreate(&h);
  cublasLtMatmulAlgo_t algorithm;
  const auto F = CUDA_R_32F;
  int given = 3, kept = 0;
  OK(cublasLtMatmulAlgoInit(h, CUBLAS_COMPUTE_32F, F, F, F, F, F, 0, &algorithm));
  OK(cublasLtMatmulAlgoConfigSetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &given, 4));
  OK(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &kept, 4, nullptr));
  OK(kept != given);
}

int main() {
  transforms();
  callbacks();
  factorisations();
  sparseMatrices();
  algorithms();
  printf("%d compared\n", compared);
}
