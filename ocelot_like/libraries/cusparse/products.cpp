// Products and sums of matrices. All sums are kept in double precision.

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
}

Product productOf(cusparseHandle_t handle, Operation ofA, const void* alpha, const Sparse& a, Operation ofB,
                  const Dense& b, const void* beta, const Dense& c, cudaDataType type, bool isOfVectors) {
  requireTypes(a.values.type, b.values.type, c.values.type, type);
  require(ofA != CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE || c.values.type.isComplex(), cudaErrorInvalidValue,
          "a real matrix has no conjugate transpose; use CUSPARSE_OPERATION_TRANSPOSE");
  return Product{of(handle).scalar("alpha", alpha, type), ofA, a,          ofB, b,
                 of(handle).scalar("beta", beta, type),   c,   isOfVectors}
      .checked();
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
  const SampledProduct p{of(handle).scalar("alpha", alpha, type),
                         of(handle).scalar("beta", beta, type),
                         checked(ofA),
                         checked(ofB),
                         of(a).after(ofA),
                         of(b).after(ofB),
                         of(c)};
  requireTypes(p.a.values.type, p.b.values.type, p.c.values.type, type);
  requireEqual(p.a.columns, p.b.rows, "the columns of op(matA) and the rows of op(matB)");
  requireEqual(p.a.rows, p.c.height(), "the rows of op(matA) and of matC");
  requireEqual(p.b.columns, p.c.width(), "the columns of op(matB) and of matC");
  requireBatches(p.a.batch, p.b.batch, p.c.batch);
  return p;
}

/// A `cusparseSpGEMMDescr_t`. The product is made while the host waits, since the host must learn its size.
struct SparseProduct {
  int64_t terms = 0;
  std::shared_ptr<const Rows> result{};
};

Rows productOf(Rows a, Rows b, int64_t width) {
  Rows c;
  std::vector<int64_t> places(static_cast<size_t>(width), -1);  // Of each column's latest entry.
  for (int64_t row = 0; row < a.size(); ++row) {
    for (const Rows::Entry& left : a[row]) {
      for (const Rows::Entry& right : b[left.column]) {
        int64_t& place = places.data()[right.column];
        if (place < c.starts.back()) {
          place = std::ssize(c.entries);
          c.entries.push_back({right.column, 0, 0});
        }
        c.entries.data()[place].value += times(left.value, right.value);
      }
    }
    c.endRowOfSums();
  }
  return c;
}

void checkSparseProduct(Operation ofA, Operation ofB, cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                        cusparseConstSpMatDescr_t c, cudaDataType type) {
  require(ofA == CUSPARSE_OPERATION_NON_TRANSPOSE && ofB == ofA, cudaErrorNotSupported,
          "neither factor may be transposed");
  for (const auto* each : {a, b, c}) {
    require(of(each).format == CUSPARSE_FORMAT_CSR && of(each).values.type == valueTypeOf(type), cudaErrorNotSupported,
            "all three matrices must be CSR, with values of the compute type");
  }
  requireEqual(of(a).columns, of(b).rows, "the columns of matA and the rows of matB");
  requireEqual(of(a).rows, of(c).rows, "the rows of matA and of matC");
  requireEqual(of(b).columns, of(c).columns, "the columns of matB and of matC");
}

/// Each stage is called twice: first for the size of its workspace, and then with that.
bool onlyAsksSize(size_t* size, const void* workspace) {
  if (workspace == nullptr) at(size) = kWorkspaceBytes;
  return workspace == nullptr;
}

Rows sumOf(Number alpha, Rows a, Number beta, Rows b) {
  Rows c;
  for (int64_t row = 0; row < a.size(); ++row) {
    for (const Rows::Entry& term : a[row]) c.entries.push_back({term.column, times(alpha, term.value), 0});
    for (const Rows::Entry& term : b[row]) c.entries.push_back({term.column, times(beta, term.value), 0});
    c.endRowOfSums();
  }
  return c;
}

}  // namespace

Operation checked(Operation operation) {
  require(static_cast<unsigned>(operation) <= CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, cudaErrorInvalidValue,
          "an operation is no cusparseOperation_t");
  return operation;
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

void addMatrices(const SparseHandle& handle, Scalar alpha, const Sparse& a, Scalar beta, const Sparse& b,
                 const Sparse& c, void* workspace) {
  handle.run(workspace, [=](Task& task) {
    sumOf(alpha(task), Rows::read(task, "A", a), beta(task), Rows::read(task, "B", b)).write(task, "C", c);
  });
}

}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t /*algorithm*/,
                                         size_t* size) {
  return call([&] {
    productOf(handle, ofA, alpha, of(a), CUSPARSE_OPERATION_NON_TRANSPOSE, of(x), beta, of(y), type, true),
        at(size) = kWorkspaceBytes;
  });
}

cusparseStatus_t cusparseSpMV_preprocess(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                                         cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t /*algorithm*/,
                                         void* /*workspace*/) {
  return call(
      [&] { productOf(handle, ofA, alpha, of(a), CUSPARSE_OPERATION_NON_TRANSPOSE, of(x), beta, of(y), type, true); });
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t x, const void* beta,
                              cusparseDnVecDescr_t y, cudaDataType type, cusparseSpMVAlg_t /*algorithm*/,
                              void* workspace) {
  return call([&] {
    const Product product =
        productOf(handle, ofA, alpha, of(a), CUSPARSE_OPERATION_NON_TRANSPOSE, of(x), beta, of(y), type, true);
    if (workspace == nullptr && product.a.format == CUSPARSE_FORMAT_CSR && ofA == CUSPARSE_OPERATION_NON_TRANSPOSE &&
        product.a.count != 0)
      refuse("is given a null pointer as its buffer", "allocate what cusparseSpMV_bufferSize asks for");
    product.queue(of(handle), workspace);
  });
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                                         cusparseSpMMAlg_t /*algorithm*/, size_t* size) {
  return call(
      [&] { productOf(handle, ofA, alpha, of(a), ofB, of(b), beta, of(c), type, false), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSpMM_preprocess(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                                         cusparseSpMMAlg_t /*algorithm*/, void* /*workspace*/) {
  return call([&] { productOf(handle, ofA, alpha, of(a), ofB, of(b), beta, of(c), type, false); });
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                              const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                              cusparseSpMMAlg_t /*algorithm*/, void* workspace) {
  return call(
      [&] { productOf(handle, ofA, alpha, of(a), ofB, of(b), beta, of(c), type, false).queue(of(handle), workspace); });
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
    of(handle).run(workspace, [p = sampledProductOf(handle, ofA, ofB, alpha, a, b, beta, c, type)](Task& task) {
      for (int member = 0; member < p.c.batch; ++member)
        withArithmeticFor(p.c.values.type, [&]<class T>() { p.run<T>(task, member); });
    });
  });
}

cusparseStatus_t cusparseSpGEMM_createDescr(cusparseSpGEMMDescr_t* plan) {
  return call([&] { create(plan, SparseProduct{}); });
}

cusparseStatus_t cusparseSpGEMM_destroyDescr(cusparseSpGEMMDescr_t plan) {
  return call([&] { destroy<SparseProduct>(plan); });
}

cusparseStatus_t cusparseSpGEMM_workEstimation(cusparseHandle_t handle, cusparseOperation_t ofA,
                                               cusparseOperation_t ofB, const void* /*alpha*/,
                                               cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                               const void* /*beta*/, cusparseSpMatDescr_t c, cudaDataType type,
                                               cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t plan,
                                               size_t* size, void* workspace) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    if (onlyAsksSize(size, workspace)) return;
    const auto terms = std::make_shared<int64_t>();
    const auto count = [terms, left = of(a), right = of(b)](Task& task) {
      Rows rows = Rows::of({task, "matB", right}, nullptr);
      Pattern(task, "matA", left).forEach([&](int64_t, int64_t column, int64_t) {
        *terms += std::ssize(rows[column]);
      });
    };
    of(handle).run(workspace, count, true);
    held<SparseProduct>(plan) = {*terms};
  });
}

cusparseStatus_t cusparseSpGEMM_getNumProducts(cusparseSpGEMMDescr_t plan, int64_t* count) {
  return call([&] { at(count) = held<SparseProduct>(plan).terms; });
}

cusparseStatus_t cusparseSpGEMM_estimateMemory(cusparseHandle_t /*handle*/, cusparseOperation_t ofA,
                                               cusparseOperation_t ofB, const void* /*alpha*/,
                                               cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                               const void* /*beta*/, cusparseSpMatDescr_t c, cudaDataType type,
                                               cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t /*plan*/,
                                               float /*fraction*/, size_t* size, void* workspace, size_t* nextSize) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    if (!onlyAsksSize(size, workspace)) at(nextSize) = kWorkspaceBytes;
  });
}

cusparseStatus_t cusparseSpGEMM_compute(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                        const void* /*alpha*/, cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                        const void* /*beta*/, cusparseSpMatDescr_t c, cudaDataType type,
                                        cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t plan, size_t* size,
                                        void* workspace) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    if (onlyAsksSize(size, workspace)) return;
    const auto result = std::make_shared<Rows>();
    result->starts.resize(static_cast<size_t>(of(c).rows) + 1);
    const auto compute = [result, left = of(a), right = of(b)](Task& task) {
      *result = productOf(Rows::read(task, "matA", left), Rows::read(task, "matB", right), right.columns);
    };
    of(handle).run(workspace, compute, true);
    of(c).count = result->starts.back();
    held<SparseProduct>(plan).result = result;
  });
}

cusparseStatus_t cusparseSpGEMM_copy(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                     const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                     const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                     cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t plan) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    const auto result = held<SparseProduct>(plan).result;
    if (result == nullptr) refuse("comes before cusparseSpGEMM_compute has been given its buffer");
    of(handle).run(nullptr, [result, to = of(c), times = of(handle).scalar("alpha", alpha, type),
                             kept = of(handle).scalar("beta", beta, type)](Task& task) {
      result->writeOffsets(task, "matC", to);
      result->writeIndices(task, "matC", to);
      result->writeValues(task, "matC", to, times(task), kept(task));
    });
  });
}

cusparseStatus_t cusparseXcsrgeam2Nnz(cusparseHandle_t handle, int m, int n, cusparseMatDescr_t traitsA, int countA,
                                      const int* offsetsA, const int* indicesA, cusparseMatDescr_t traitsB, int countB,
                                      const int* offsetsB, const int* indicesB, cusparseMatDescr_t traitsC,
                                      int* offsetsC, int* total, void* workspace) {
  return call([&] {
    const Sparse a = csrOf(m, n, countA, traitsA, {}, offsetsA, indicesA);
    const Sparse b = csrOf(m, n, countB, traitsB, {}, offsetsB, indicesB);
    const Sparse c = csrOf(m, n, 0, traitsC, {}, offsetsC, nullptr);
    const auto count = [=](Task& task) {
      const Rows sum = sumOf(0, Rows::of({task, "A", a}, nullptr), 0, Rows::of({task, "B", b}, nullptr));
      sum.writeOffsets(task, "C", c);
      return static_cast<double>(sum.starts.back());
    };
    total == nullptr ? of(handle).run(workspace, count) : of(handle).runFor(arrayOf(total), workspace, count);
  });
}
