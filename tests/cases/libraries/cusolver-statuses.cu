// What cuSOLVER accepts, and what it leaves in `info`, which starts as 77.
// The lines that may differ are those where a GPU departs from the manual.
// expect: output api-misuse
// flags: -lcusolver
#include <cusolverDn.h>

#include "statuses.h"

static int* info = allocate<int>(2);
#define INFO(...) \
  (cudaMemcpy(info, std::vector{77, 77}.data(), 8, cudaMemcpyDefault), STATUS(__VA_ARGS__), show(" info", info, 2))

int main() {
  cusolverDnHandle_t h;
  cusolverDnCreate(&h);
  const auto L = CUBLAS_FILL_MODE_LOWER, U = CUBLAS_FILL_MODE_UPPER;
  const auto V = CUSOLVER_EIG_MODE_VECTOR, NOV = CUSOLVER_EIG_MODE_NOVECTOR;
  const auto N = CUBLAS_OP_N;
  const auto R = CUDA_R_64F;
  const int room = 1 << 20;
  const auto spd = [] { return upload<double>({4, 1, 2, 1, 5, 3, 2, 3, 6}); };
  const auto singular = [] { return upload<double>({1, 2, 4, 2, 4, 8, 1, 0, 1}); };
  const auto some = [] { return upload(pattern<double>(32)); };
  double *w = allocate<double>(room), *a, *s = some(), *u = some(), *v = some();
  int *pivots = upload<int>({1, 2, 3}), size, found = 0;
  int64_t* wide = allocate<int64_t>(3);
  std::vector<char> host(room);
  cusolverDnParams_t params;
  cusolverDnCreateParams(&params);
  syevjInfo_t jacobi;
  cusolverDnCreateSyevjInfo(&jacobi);
  gesvdjInfo_t svd;
  cusolverDnCreateGesvdjInfo(&svd);

  INFO(cusolverDnDgetrf(nullptr, 3, 3, spd(), 3, w, pivots, info));
  INFO(cusolverDnDgetrf(h, 3, 3, spd(), 2, w, pivots, info));
  INFO(cusolverDnDgetrf(h, 0, 3, spd(), 1, w, pivots, info));
  INFO(cusolverDnDgetrf(h, 0, 0, spd(), 0, w, pivots, info));
  STATUS(cusolverDnDgetrf_bufferSize(h, -1, 3, spd(), 3, &size));
  STATUS(cusolverDnDgetrf_bufferSize(h, 3, 3, spd(), 2, &size));
  INFO(cusolverDnDgetrf(h, 2, 3, a = spd(), 3, w, nullptr, info));
  show("no pivoting", a, 9);
  INFO(cusolverDnDgetrf(h, 3, 3, singular(), 3, w, nullptr, info));
  INFO(cusolverDnXgetrf(h, params, 3, 3, R, a = singular(), 3, wide, R, w, room, host.data(), room, info));
  show("singular", a, 9);
  show("pivots", wide, 3);
  INFO(cusolverDnXgetrf(h, params, 3, 3, R, spd(), 2, wide, R, w, room, host.data(), room, info));
  INFO(cusolverDnXgetrf(h, params, 3, 3, R, spd(), 3, wide, CUDA_R_32F, w, room, host.data(), room, info));
  INFO(cusolverDnXpotrf(h, nullptr, L, 3, R, spd(), 3, R, w, room, host.data(), room, info));
  INFO(cusolverDnDgetrs(h, N, 3, 1, spd(), 3, pivots, some(), 2, info));
  INFO(cusolverDnDgetrs(h, N, 3, 0, spd(), 3, pivots, some(), 3, info));
  INFO(cusolverDnDgetrs(h, CUBLAS_OP_C, 3, 1, spd(), 3, nullptr, a = some(), 3, info));
  show("solved with no pivots", a, 3);
  INFO(cusolverDnDpotrf(h, CUBLAS_FILL_MODE_FULL, 3, spd(), 3, w, room, info));
  INFO(cusolverDnDpotrf(h, L, 3, spd(), 3, w, 0, info));
  INFO(cusolverDnDpotrf(h, L, 0, spd(), 1, w, room, info));
  INFO(cusolverDnDpotrf(h, L, 2, upload<double>({1, 0, 0, NAN}), 2, w, room, info));
  INFO(cusolverDnDpotrf(h, U, 3, a = spd(), 3, w, room, info));
  INFO(cusolverDnDpotri(h, U, 3, a, 3, w, room, info));
  show("inverse", a, 9);
  INFO(cusolverDnDpotrfBatched(h, L, 3, upload<double*>({a = spd(), singular()}), 3, info, 2));
  INFO(cusolverDnDpotrsBatched(h, L, 3, 1, upload<double*>({a, a}), 3, upload<double*>({u, v}), 3, info, 2));
  show("solved in a batch", v, 3);
  INFO(cusolverDnDpotrsBatched(h, L, 3, 2, upload<double*>({a, a}), 3, upload<double*>({u, v}), 3, info, 2));
  INFO(cusolverDnXtrtri(h, L, CUBLAS_DIAG_NON_UNIT, 2, R, upload<double>({1, 2, 3, 0}), 2, w, room, host.data(), room,
                        info));
  INFO(cusolverDnDgeqrf(h, 3, 2, a = spd(), 3, s, w, room, info));
  show("QR", a, 6);
  show("tau", s, 2);
  INFO(cusolverDnDormqr(h, CUBLAS_SIDE_LEFT, CUBLAS_OP_T, 3, 1, 2, a, 3, s, u = some(), 3, w, room, info));
  show("Q'c", u, 3);
  INFO(cusolverDnDormqr(h, CUBLAS_SIDE_LEFT, CUBLAS_OP_C, 3, 1, 2, a, 3, s, u, 3, w, room, info));
  INFO(cusolverDnDormqr(h, CUBLAS_SIDE_LEFT, N, 2, 1, 3, a, 3, s, u, 3, w, room, info));
  INFO(cusolverDnDorgqr(h, 2, 3, 2, a, 3, s, w, room, info));
  INFO(cusolverDnDorgqr(h, 3, 1, 2, a, 3, s, w, room, info));
  INFO(cusolverDnDorgqr(h, 3, 3, 2, a, 3, s, w, room, info));
  show("Q", a, 9);
  INFO(cusolverDnDsytrf(h, L, 3, a = upload<double>({0, 1, 2, 1, 0, 3, 2, 3, 0}), 3, pivots, w, room, info));
  show("LDL", a, 9);
  show("pivots", pivots, 3);
  INFO(cusolverDnDgesvd(h, 'A', 'A', 2, 3, spd(), 3, s, u, 3, v, 3, w, room, nullptr, info));
  INFO(cusolverDnDgesvd(h, 'X', 'A', 3, 3, spd(), 3, s, u, 3, v, 3, w, room, nullptr, info));
  INFO(cusolverDnDgesvd(h, 'O', 'O', 3, 3, spd(), 3, s, u, 3, v, 3, w, room, nullptr, info));
  INFO(cusolverDnDgesvd(h, 'N', 'N', 3, 3, spd(), 3, s, nullptr, 1, nullptr, 1, w, room, nullptr, info));
  INFO(cusolverDnDgesvd(h, 'S', 'S', 3, 3, spd(), 3, s, u, 2, v, 3, w, room, nullptr, info));
  INFO(cusolverDnDgesvdj(h, V, 1, 2, 3, spd(), 3, s, u, 2, v, 3, w, room, info, svd));
  show("singular values", s, 2);
  INFO(cusolverDnDgesvdj(h, NOV, 1, 3, 3, spd(), 3, s, u, 1, v, 1, w, room, info, svd));
  INFO(cusolverDnDgesvdjBatched(h, V, 33, 1, w, 33, s, w + 64, 33, v, 1, w + 4096, room / 2, info, svd, 1));
  INFO(cusolverDnDsyevd(h, cusolverEigMode_t(2), L, 3, spd(), 3, s, w, room, info));
  INFO(cusolverDnDsyevd(h, V, L, 3, spd(), 2, s, w, room, info));
  INFO(cusolverDnDsyevd(h, V, L, 3, spd(), 3, s, w, 1, info));
  INFO(cusolverDnDsyevdx(h, V, CUSOLVER_EIG_RANGE_V, L, 3, spd(), 3, 3, 10, 0, 0, &found, s, w, room, info));
  show("between 3 and 10", s, found);
  INFO(cusolverDnDsyevdx(h, V, CUSOLVER_EIG_RANGE_I, L, 3, spd(), 3, 0, 0, 2, 4, &found, s, w, room, info));
  INFO(cusolverDnDsyevjBatched(h, V, L, 2, upload<double>({2, 1, 1, 2, 5, 0, 0, 4}), 2, s, w, room, info, jacobi, 2));
  show("eigenvalues", s, 4);
  INFO(cusolverDnDsygvd(h, CUSOLVER_EIG_TYPE_1, V, L, 3, spd(), 3, singular(), 3, s, w, room, info));
  INFO(cusolverDnXgeev(h, params, NOV, V, 2, R, upload<double>({1, 2, -2, 1}), 2, CUDA_C_64F, s, R, nullptr, 1, R, v, 2,
                       R, w, room, host.data(), room, info));
  show("complex eigenvalues", s, 4);
  INFO(cusolverDnXgeev(h, params, NOV, NOV, 2, R, upload<double>({1, 2, -2, 1}), 2, R, s, R, nullptr, 1, R, nullptr, 1,
                       R, w, room, host.data(), room, info));
  show("their parts", s, 4);
  INFO(cusolverDnXgeev(h, params, V, V, 2, R, some(), 2, R, s, R, u, 2, R, v, 2, R, w, room, host.data(), room, info));

  const auto withNan = [] { return upload<double>({4, NAN, 2, NAN, 5, 3, 2, 3, 6}); };
  INFO(cusolverDnDsyevd(h, V, L, 3, withNan(), 3, s, w, room, info));
  INFO(cusolverDnDsyevj(h, V, L, 3, withNan(), 3, s, w, room, info, jacobi));
  INFO(cusolverDnDgesvd(h, 'A', 'A', 3, 3, withNan(), 3, s, u, 3, v, 3, w, room, nullptr, info));
  INFO(cusolverDnDgesvdj(h, V, 0, 3, 3, withNan(), 3, s, u, 3, v, 3, w, room, info, svd));
  INFO(cusolverDnDsygvd(h, CUSOLVER_EIG_TYPE_1, V, L, 3, spd(), 3, withNan(), 3, s, w, room, info));
  INFO(cusolverDnDgesvd(h, 'N', 'N', 3, 3, spd(), 3, s, nullptr, 0, nullptr, 0, w, room, nullptr, info));
  STATUS(cusolverDnDpotrfBatched(h, L, 3, upload<double*>({spd()}), 3, info, 0));
  INFO(cusolverDnDgetrf(h, 3, 3, a = upload<double>({0, 1, 2, 1, 5, 3, 2, 3, 6}), 3, w, nullptr, info));
  show("past a pivot of 0", a, 9);
}
