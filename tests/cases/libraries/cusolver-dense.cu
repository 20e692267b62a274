// Dense factorisations, with what they say of a singular and of an indefinite matrix.
// expect: clean
// flags: -lcusolver
#include <cusolverDn.h>

#include "arrays.h"

int main() {
  cusolverDnHandle_t handle;
  cusolverDnCreate(&handle);
  const std::vector<double> general{1, 4, 2, 3, 1, 5, 2, 7, 1}, symmetric{4, 1, 2, 1, 5, 3, 2, 3, 6};
  int *info = allocate<int>(1), *pivots = allocate<int>(3), size;

  double *a = upload(general), *b = upload<double>({1, 2, 3});
  cusolverDnDgetrf_bufferSize(handle, 3, 3, a, 3, &size);
  cusolverDnDgetrf(handle, 3, 3, a, 3, allocate<double>(size), pivots, info);
  cusolverDnDgetrs(handle, CUBLAS_OP_N, 3, 1, a, 3, pivots, b, 3, info);
  show("LU", a, 9);
  show("pivots", pivots, 3);
  show("solution", b, 3);
  cusolverDnDgetrf(handle, 3, 3, upload<double>({1, 2, 4, 2, 4, 8, 1, 0, 1}), 3, allocate<double>(size), pivots, info);
  show("singular", info, 1);

  a = upload(symmetric);
  cusolverDnDpotrf_bufferSize(handle, CUBLAS_FILL_MODE_LOWER, 3, a, 3, &size);
  cusolverDnDpotrf(handle, CUBLAS_FILL_MODE_LOWER, 3, a, 3, allocate<double>(size), size, info);
  show("Cholesky", a, 9);
  cusolverDnDpotrf(handle, CUBLAS_FILL_MODE_LOWER, 3, upload(general), 3, allocate<double>(size), size, info);
  show("indefinite", info, 1);

  double* spectrum = allocate<double>(3);
  a = upload(symmetric);
  cusolverDnDsyevd_bufferSize(handle, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, 3, a, 3, spectrum, &size);
  cusolverDnDsyevd(handle, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, 3, a, 3, spectrum, allocate<double>(size),
                   size, info);
  show("eigenvalues", spectrum, 3);

  cusolverDnDgesvd_bufferSize(handle, 3, 3, &size);
  cusolverDnDgesvd(handle, 'A', 'A', 3, 3, upload(general), 3, spectrum, allocate<double>(9), 3, allocate<double>(9), 3,
                   allocate<double>(size), size, nullptr, info);
  show("singular values", spectrum, 3);
}
