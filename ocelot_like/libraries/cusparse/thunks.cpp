// The older routines, which have a name for each type. Each puts its parameters in the terms of the generic ones.

#include "ocelot_like/api/common/thunk.h"
#include "ocelot_like/libraries/cusparse/routines.h"

namespace cudaemu::cusparse::older {
namespace {

/// For a function that gives the size of a workspace, in its last parameter.
void size(cusparseHandle_t handle, auto... others) {
  of(handle);
  device::at(std::get<sizeof...(others) - 1>(std::tuple(others...))) = kWorkspaceBytes;
}

/// One that is `rows` by `columns` after the operation.
Dense operated(Operation operation, Array values, int64_t rows, int64_t columns, int leading) {
  return operation == CUSPARSE_OPERATION_NON_TRANSPOSE ? denseOf(values, rows, columns, leading)
                                                       : denseOf(values, columns, rows, leading);
}

template <class T>
double toleranceOf(const T& given) {
  const double tolerance = arrayOf(&given).type.load(&given, 0).real();
  device::require(tolerance >= 0, cudaErrorInvalidValue, "the tolerance must not be negative");
  return tolerance;
}

template <class T>
void bsrmm(cusparseHandle_t handle, cusparseDirection_t direction, Operation ofA, Operation ofB, int mb, int n, int kb,
           int count, const T* alpha, cusparseMatDescr_t traits, const T* values, const int* offsets,
           const int* indices, int size, const T* b, int ldb, const T* beta, T* c, int ldc) {
  const Sparse a = withBlocks(csrOf(mb, kb, count, traits, arrayOf(values), offsets, indices), size, direction);
  Product{of(handle).scalar("alpha", arrayOf(alpha)),
          ofA,
          a,
          ofB,
          operated(ofB, arrayOf(b), a.width(), n, ldb),
          of(handle).scalar("beta", arrayOf(beta)),
          denseOf(arrayOf(c), a.height(), n, ldc)}
      .checked()
      .queue(of(handle), nullptr);
}

template <class T>
void bsrmv(cusparseHandle_t handle, cusparseDirection_t direction, Operation ofA, int mb, int nb, int count,
           const T* alpha, cusparseMatDescr_t traits, const T* values, const int* offsets, const int* indices, int size,
           const T* x, const T* beta, T* y) {
  bsrmm(handle, direction, ofA, CUSPARSE_OPERATION_NON_TRANSPOSE, mb, 1, nb, count, alpha, traits, values, offsets,
        indices, size, x, nb * size, beta, y, mb * size);
}

template <class T>
void bsrsv2_analysis(cusparseHandle_t handle, cusparseDirection_t direction, Operation /*ofA*/, int mb, int count,
                     cusparseMatDescr_t traits, const T* values, const int* offsets, const int* indices, int size,
                     const void* info, cusparseSolvePolicy_t /*policy*/, void* workspace) {
  findMissingPivot(of(handle),
                   withBlocks(csrOf(mb, mb, count, traits, arrayOf(values), offsets, indices), size, direction), info,
                   workspace);
}

void bsrsm2_analysis(cusparseHandle_t handle, cusparseDirection_t direction, Operation ofA, Operation /*ofB*/, int mb,
                     int /*n*/, auto... others) {
  bsrsv2_analysis(handle, direction, ofA, mb, others...);
}

template <class T>
void bsrsm2_solve(cusparseHandle_t handle, cusparseDirection_t direction, Operation ofA, Operation ofB, int mb, int n,
                  int count, const T* alpha, cusparseMatDescr_t traits, const T* values, const int* offsets,
                  const int* indices, int size, const void* info, const T* b, int ldb, T* x, int ldx,
                  cusparseSolvePolicy_t /*policy*/, void* workspace) {
  const Sparse a = withBlocks(csrOf(mb, mb, count, traits, arrayOf(values), offsets, indices), size, direction);
  // The operation applies to the solution too.
  solveBlocks(of(handle),
              {ofA, a, of(handle).scalar("alpha", arrayOf(alpha)), ofB, operated(ofB, arrayOf(b), a.height(), n, ldb),
               operated(ofB, arrayOf(x), a.height(), n, ldx).after(ofB)},
              info, workspace);
}

template <class T>
void bsrsv2_solve(cusparseHandle_t handle, cusparseDirection_t direction, Operation ofA, int mb, int count,
                  const T* alpha, cusparseMatDescr_t traits, const T* values, const int* offsets, const int* indices,
                  int size, const void* info, const T* b, T* x, cusparseSolvePolicy_t policy, void* workspace) {
  bsrsm2_solve(handle, direction, ofA, CUSPARSE_OPERATION_NON_TRANSPOSE, mb, 1, count, alpha, traits, values, offsets,
               indices, size, info, b, mb * size, x, mb * size, policy, workspace);
}

template <class T>
void analyseFactors(cusparseHandle_t handle, int m, int count, cusparseMatDescr_t traits, const T* values,
                    const int* offsets, const int* indices, const void* info, cusparseSolvePolicy_t /*policy*/,
                    void* workspace) {
  Sparse a = csrOf(m, m, count, traits, arrayOf(values), offsets, indices);
  a.diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
  findMissingPivot(of(handle), a, info, workspace);
}

template <class T>
void csrilu02(cusparseHandle_t handle, int m, int count, cusparseMatDescr_t traits, const T* values, const int* offsets,
              const int* indices, const void* info, cusparseSolvePolicy_t /*policy*/, void* workspace) {
  factorIncompletely(of(handle), csrOf(m, m, count, traits, arrayOf(values), offsets, indices), false, info, workspace);
}

template <class T>
void csric02(cusparseHandle_t handle, int m, int count, cusparseMatDescr_t traits, const T* values, const int* offsets,
             const int* indices, const void* info, cusparseSolvePolicy_t /*policy*/, void* workspace) {
  factorIncompletely(of(handle), csrOf(m, m, count, traits, arrayOf(values), offsets, indices), true, info, workspace);
}

template <class T>
void csrilu02_numericBoost(cusparseHandle_t handle, const void* info, int isOn, const double* tolerance,
                           const T* value) {
  auto& boost = held<SharedPivotInfo>(info)->boost;
  boost.reset();
  if (isOn != 0)
    boost.emplace(of(handle).scalar("tol", arrayOf(tolerance)), of(handle).scalar("boost_val", arrayOf(value)));
}

template <class T>
void gtsv2(cusparseHandle_t handle, int m, int n, const T* below, const T* on, const T* above, T* b, int ldb,
           void* workspace) {
  const auto shared = [&](const T* diagonal) { return Dense{arrayOf(diagonal), m, n, 0}; };
  solveTridiagonal(of(handle), {shared(below), shared(on), shared(above)}, denseOf(arrayOf(b), m, n, ldb), workspace);
}

template <class T>
void gtsv2StridedBatch(cusparseHandle_t handle, int m, const T* below, const T* on, const T* above, T* x, int count,
                       int stride, void* workspace) {
  const auto each = [&](const T* array) { return denseOf(arrayOf(array), m, count, stride); };
  solveTridiagonal(of(handle), {each(below), each(on), each(above)}, each(x), workspace);
}

template <class T>
void csrgeam2(cusparseHandle_t handle, int m, int n, const T* alpha, cusparseMatDescr_t traitsA, int countA, const T* a,
              const int* offsetsA, const int* indicesA, const T* beta, cusparseMatDescr_t traitsB, int countB,
              const T* b, const int* offsetsB, const int* indicesB, cusparseMatDescr_t traitsC, T* c, int* offsetsC,
              int* indicesC, void* workspace) {
  addMatrices(of(handle), of(handle).scalar("alpha", arrayOf(alpha)),
              csrOf(m, n, countA, traitsA, arrayOf(a), offsetsA, indicesA), of(handle).scalar("beta", arrayOf(beta)),
              csrOf(m, n, countB, traitsB, arrayOf(b), offsetsB, indicesB),
              csrOf(m, n, 0, traitsC, arrayOf(c), offsetsC, indicesC), workspace);
}

template <class T>
void nnz(cusparseHandle_t handle, cusparseDirection_t direction, int m, int n, cusparseMatDescr_t /*traits*/,
         const T* a, int lda, int* perLine, int* total) {
  const Dense dense = denseOf(arrayOf(a), m, n, lda);
  countNonzeros(of(handle), direction == CUSPARSE_DIRECTION_ROW ? dense : dense.transposed(), perLine, total);
}

template <class T>
void nnz_compress(cusparseHandle_t handle, int m, cusparseMatDescr_t traits, const T* values, const int* offsets,
                  int* perRow, int* total, T tolerance) {
  Sparse a = csrOf(m, 1, Sparse::kAsOffsetsSay, traits, arrayOf(values), offsets, nullptr);
  a.indices = kNoIndices;
  countAbove(of(handle), a, toleranceOf(tolerance), perRow, total);
}

template <class T>
void csr2csr_compress(cusparseHandle_t handle, int m, int n, cusparseMatDescr_t traits, const T* a, const int* indicesA,
                      const int* offsetsA, int count, const int* /*perRow*/, T* c, int* indicesC, int* offsetsC,
                      T tolerance) {
  keepAbove(of(handle), csrOf(m, n, count, traits, arrayOf(a), offsetsA, indicesA), toleranceOf(tolerance),
            csrOf(m, n, 0, traits, arrayOf(c), offsetsC, indicesC));
}

template <class T>
void csr2bsr(cusparseHandle_t handle, cusparseDirection_t direction, int m, int n, cusparseMatDescr_t traitsA,
             const T* a, const int* offsetsA, const int* indicesA, int size, cusparseMatDescr_t traitsC, T* c,
             int* offsetsC, int* indicesC) {
  gatherBlocks(of(handle), csrOf(m, n, Sparse::kAsOffsetsSay, traitsA, arrayOf(a), offsetsA, indicesA),
               withBlocks(csrOf(0, 0, 0, traitsC, arrayOf(c), offsetsC, indicesC), size, direction));
}

template <class T>
void bsr2csr(cusparseHandle_t handle, cusparseDirection_t direction, int mb, int nb, cusparseMatDescr_t traitsA,
             const T* a, const int* offsetsA, const int* indicesA, int size, cusparseMatDescr_t traitsC, T* c,
             int* offsetsC, int* indicesC) {
  expandBlocks(
      of(handle),
      withBlocks(csrOf(mb, nb, Sparse::kAsOffsetsSay, traitsA, arrayOf(a), offsetsA, indicesA), size, direction),
      csrOf(0, 0, 0, traitsC, arrayOf(c), offsetsC, indicesC));
}

}  // namespace
}  // namespace cudaemu::cusparse::older

#define X(name)
#define ROUTINE(name, function)       \
  CUDAEMU_THUNK(name, decltype(name), \
                cudaemu::cusparse::call([&] { cudaemu::cusparse::older::function(arguments...); }, #name))
#include "ocelot_like/libraries/cusparse/entry_points.def"
