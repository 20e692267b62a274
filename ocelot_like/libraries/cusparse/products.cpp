// Products with a dense matrix or vector. All sums are kept in double precision.

#include <fmt/core.h>

#include <numeric>

#include "ocelot_like/libraries/cusparse/routines.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

void requireBatches(int one, int other, int result) {
  if ((one != 1 && one != result) || (other != 1 && other != result))
    refuse(fmt::format("is given batches of {} and {} factors for {} results", one, other, result));
}

int memberOf(int batch, int member) { return batch == 1 ? 0 : member; }

template <class T>
void multiply(Task& task, const Product& p, int member) {
  const Number beta = p.beta(task);
  const DenseView c(task, p.isOfVectors ? "vecY" : "matC", p.c, useFor(beta), member);
  const Pattern pattern(task, "matA", p.a, memberOf(p.a.batch, member));
  const Values values = pattern.values(task, Use::Read);
  const Dense right = p.b.after(p.ofB);
  const bool transposes = p.ofA != CUSPARSE_OPERATION_NON_TRANSPOSE;
  std::vector<bool> isUsed(static_cast<size_t>(right.rows));
  pattern.forEach(
      [&](int64_t row, int64_t column, int64_t) { isUsed[static_cast<size_t>(transposes ? row : column)] = true; });
  Grid<T> b({task, p.isOfVectors ? "vecX" : "matB", right, Use::Read, memberOf(p.b.batch, member), isUsed}, p.ofB,
            isUsed);
  Grid<T> sums(p.c.rows, p.c.columns);
  pattern.forEach([&](int64_t row, int64_t column, int64_t place) {
    if (transposes) std::swap(row, column);
    sums.addTo(row, sums.narrowed(conjugateFor(p.ofA, values[place])), b[column]);
  });
  sums.combineInto(c, p.alpha(task), beta);
  if (transposes) return;
  pattern.requireSortedRows();
  pattern.requireAllEntries();
}

/// The calls that only prepare for a product do not read its scalars, whatever the pointer mode.
template <class AnyProduct>
AnyProduct withScalars(AnyProduct product, cusparseHandle_t handle, const void* alpha, const void* beta,
                       cudaDataType type) {
  product.alpha = of(handle).scalar("alpha", alpha, type);
  product.beta = of(handle).scalar("beta", beta, type);
  return product;
}

void requireFormatFor(bool isForCoo, bool isForCsr, const Sparse& a) {
  require(!(isForCoo && a.format == CUSPARSE_FORMAT_CSR) && !(isForCsr && a.format == CUSPARSE_FORMAT_COO),
          cudaErrorInvalidValue, "the algorithm is for another format");
}

Product productOf(cusparseHandle_t handle, Operation ofA, const void* alpha, const Sparse& a, Operation ofB,
                  const Dense& b, const void* beta, const Dense& c, cudaDataType type, bool isOfVectors) {
  of(handle);
  require(alpha != nullptr && beta != nullptr, cudaErrorInvalidValue, "alpha and beta must not be null");
  requireTypes(a.values.type, b.values.type, c.values.type, type);
  return Product{{}, checked(ofA, c.values.type), a, checked(ofB, c.values.type), b, {}, c, isOfVectors}.checked();
}

Product productOf(cusparseHandle_t handle, Operation ofA, const void* alpha, cusparseConstSpMatDescr_t a,
                  cusparseConstDnVecDescr_t x, const void* beta, cusparseDnVecDescr_t y, cudaDataType type,
                  cusparseSpMVAlg_t algorithm) {
  requireFormatFor(algorithm == CUSPARSE_SPMV_COO_ALG1 || algorithm == CUSPARSE_SPMV_COO_ALG2,
                   algorithm == CUSPARSE_SPMV_CSR_ALG1 || algorithm == CUSPARSE_SPMV_CSR_ALG2, of(a));
  return productOf(handle, ofA, alpha, of(a), CUSPARSE_OPERATION_NON_TRANSPOSE, of(x), beta, of(y), type, true);
}

Product productOf(cusparseHandle_t handle, Operation ofA, Operation ofB, const void* alpha, cusparseConstSpMatDescr_t a,
                  cusparseConstDnMatDescr_t b, const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                  cusparseSpMMAlg_t algorithm) {
  constexpr std::array kForCoo{CUSPARSE_SPMM_COO_ALG1, CUSPARSE_SPMM_COO_ALG2, CUSPARSE_SPMM_COO_ALG3,
                               CUSPARSE_SPMM_COO_ALG4};
  constexpr std::array kForCsr{CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3};
  requireFormatFor(std::ranges::count(kForCoo, algorithm) != 0, std::ranges::count(kForCsr, algorithm) != 0, of(a));
  return productOf(handle, ofA, alpha, of(a), ofB, of(b), beta, of(c), type, false);
}

/// The entries of c that it has already become those of alpha a b + beta c.
struct SampledProduct {
  template <class T>
  void run(Task& task, int member) const {
    const Number times = alpha(task);
    const Number kept = beta(task);
    const Pattern pattern(task, "matC", c, member);
    const Values values = pattern.values(task, useFor(kept));
    std::vector<bool> rows(static_cast<size_t>(a.rows));
    std::vector<bool> columns(static_cast<size_t>(b.columns));
    pattern.forEach([&](int64_t row, int64_t column, int64_t) {
      rows[static_cast<size_t>(row)] = columns[static_cast<size_t>(column)] = true;
    });
    Grid<T> left({task, "matA", a, Use::Read, memberOf(a.batch, member), rows}, ofA, rows);
    Grid<T> right({task, "matB", b.transposed(), Use::Read, memberOf(b.batch, member), columns}, ofB, columns);
    pattern.forEach([&](int64_t row, int64_t column, int64_t place) {
      const T sum = std::transform_reduce(left[row], left[row] + a.columns, right[column], T{});
      values.set(place, combine(times, sum, kept, values[place]));
    });
  }

  Scalar alpha, beta;
  Operation ofA, ofB;
  Dense a, b;  ///< Already transposed.
  Sparse c;
};

SampledProduct sampledProductOf(cusparseHandle_t handle, Operation ofA, Operation ofB, const void* alpha,
                                cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b, const void* beta,
                                cusparseConstSpMatDescr_t c, cudaDataType type) {
  of(handle);
  require(alpha != nullptr && beta != nullptr, cudaErrorInvalidValue, "alpha and beta must not be null");
  const Element result = of(c).values.type;
  const SampledProduct p{{}, {}, checked(ofA, result), checked(ofB, result), of(a).after(ofA), of(b).after(ofB), of(c)};
  requireTypes(p.a.values.type, p.b.values.type, p.c.values.type, type);
  requireEqual(p.a.columns, p.b.rows, "the columns of op(matA) and the rows of op(matB)");
  requireEqual(p.a.rows, p.c.height(), "the rows of op(matA) and of matC");
  requireEqual(p.b.columns, p.c.width(), "the columns of op(matB) and of matC");
  requireBatches(p.a.batch, p.b.batch, p.c.batch);
  return p;
}

}  // namespace

Operation checked(Operation operation) {
  require(static_cast<unsigned>(operation) <= CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, cudaErrorInvalidValue,
          "an operation is no cusparseOperation_t");
  return operation;
}

Operation checked(Operation operation, Element type) {
  require(operation != CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE || type.isComplex(), cudaErrorInvalidValue,
          "a real matrix has no conjugate transpose; use CUSPARSE_OPERATION_TRANSPOSE");
  return checked(operation);
}

void requireTypes(Element a, Element b, Element result, cudaDataType compute) {
  // Those of the factors, the result and the arithmetic, as the manual lists them for any of the routines.
  constexpr std::array<std::string_view, 17> kAllowed{"ssss", "dddd", "cccc", "zzzz", "iijj", "iiss",
                                                      "hhss", "bbss", "hhhs", "bbbs", "hhhh", "HHHc",
                                                      "BBBc", "sccc", "dzzz", "sddd", "iiij"};
  const std::string given{a.letter, b.letter, result.letter, valueTypeOf(compute).letter};
  require(std::ranges::count(kAllowed, given) != 0, cudaErrorNotSupported,
          "cuSPARSE has no routine for these types together");
}

const Product& Product::checked() const {
  const bool transposes = cusparse::checked(ofA) != CUSPARSE_OPERATION_NON_TRANSPOSE;
  const Dense right = b.after(cusparse::checked(ofB));
  requireEqual(transposes ? a.height() : a.width(), right.rows,
               isOfVectors ? "the columns of op(matA) and the size of vecX"
                           : "the columns of op(matA) and the rows of op(matB)");
  requireEqual(transposes ? a.width() : a.height(), c.rows,
               isOfVectors ? "the rows of op(matA) and the size of vecY" : "the rows of op(matA) and of matC");
  requireEqual(right.columns, c.columns, "the columns of op(matB) and of matC");
  requireBatches(a.batch, b.batch, c.batch);
  return *this;
}

void Product::queue(const SparseHandle& handle, void* workspace) const {
  handle.run(workspace, [*this](Task& task) {
    for (int member = 0; member < c.batch; ++member)
      withArithmeticFor(c.values.type, [&]<class T>() { multiply<T>(task, *this, member); });
  });
}

}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t algorithm,
                                         size_t* size) {
  return call([&] { productOf(handle, ofA, alpha, a, x, beta, y, type, algorithm), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSpMV_preprocess(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t algorithm,
                                         void* /*workspace*/) {
  return call([&] { productOf(handle, ofA, alpha, a, x, beta, y, type, algorithm); });
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                              cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t algorithm, void* workspace) {
  return call([&] {
    const Product product = productOf(handle, ofA, alpha, a, x, beta, y, type, algorithm);
    if (product.a.format == CUSPARSE_FORMAT_CSR && ofA == CUSPARSE_OPERATION_NON_TRANSPOSE && product.a.count != 0)
      requireWorkspace(workspace);
    withScalars(product, handle, alpha, beta, type).queue(of(handle), workspace);
  });
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                                         cusparseSpMMAlg_t algorithm, size_t* size) {
  return call([&] { productOf(handle, ofA, ofB, alpha, a, b, beta, c, type, algorithm), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSpMM_preprocess(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                                         cusparseSpMMAlg_t algorithm, void* /*workspace*/) {
  return call([&] { productOf(handle, ofA, ofB, alpha, a, b, beta, c, type, algorithm); });
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                              const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type, cusparseSpMMAlg_t algorithm,
                              void* workspace) {
  return call([&] {
    const Product product = productOf(handle, ofA, ofB, alpha, a, b, beta, c, type, algorithm);
    withScalars(product, handle, alpha, beta, type).queue(of(handle), workspace);
  });
}

cusparseStatus_t cusparseSDDMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                          const void* alpha, cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                                          const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                          cusparseSDDMMAlg_t /*algorithm*/, size_t* size) {
  return call([&] { sampledProductOf(handle, ofA, ofB, alpha, a, b, beta, c, type), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSDDMM_preprocess(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                          const void* alpha, cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                                          const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                          cusparseSDDMMAlg_t /*algorithm*/, void* /*workspace*/) {
  return call([&] { sampledProductOf(handle, ofA, ofB, alpha, a, b, beta, c, type); });
}

cusparseStatus_t cusparseSDDMM(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                               const void* alpha, cusparseConstDnMatDescr_t a, cusparseConstDnMatDescr_t b,
                               const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                               cusparseSDDMMAlg_t /*algorithm*/, void* workspace) {
  return call([&] {
    const SampledProduct product = sampledProductOf(handle, ofA, ofB, alpha, a, b, beta, c, type);
    of(handle).run(workspace, [p = withScalars(product, handle, alpha, beta, type)](Task& task) {
      for (int member = 0; member < p.c.batch; ++member)
        withArithmeticFor(p.c.values.type, [&]<class T>() { p.run<T>(task, member); });
    });
  });
}
