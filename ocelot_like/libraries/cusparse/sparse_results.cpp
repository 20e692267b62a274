// Products and sums of sparse matrices, whose results have patterns of their own.

#include "ocelot_like/libraries/cusparse/routines.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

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
                        cusparseConstSpMatDescr_t c, std::optional<cudaDataType> type = {}) {
  require(ofA == CUSPARSE_OPERATION_NON_TRANSPOSE && ofB == ofA, cudaErrorNotSupported,
          "neither factor may be transposed");
  for (const auto* each : {a, b, c}) {
    require(of(each).format == CUSPARSE_FORMAT_CSR && (!type || of(each).values.type == valueTypeOf(*type)),
            cudaErrorNotSupported, "all three matrices must be CSR, with values of the compute type");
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

/// Keeps the product in the plan, and gives `c` its number of entries. Without `hasValues`, only the pattern is made.
void multiplyNow(cusparseHandle_t handle, const Sparse& a, const Sparse& b, Sparse& c, cusparseSpGEMMDescr_t plan,
                 void* workspace, bool hasValues) {
  const auto result = std::make_shared<Rows>();
  result->starts.resize(static_cast<size_t>(c.rows) + 1);
  const auto compute = [=](Task& task) {
    const auto read = [&](const char* name, const Sparse& factor) {
      return hasValues ? Rows::read(task, name, factor) : Rows::of({task, name, factor}, nullptr);
    };
    *result = productOf(read("matA", a), read("matB", b), b.columns);
  };
  of(handle).run(workspace, compute, true);
  c.count = result->starts.back();
  held<SparseProduct>(plan).result = result;
}

std::shared_ptr<const Rows> resultOf(cusparseSpGEMMDescr_t plan) {
  const std::shared_ptr<const Rows>& result = held<SparseProduct>(plan).result;
  if (result == nullptr) refuse("comes before the stage that counts the entries has been given its buffer");
  return result;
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

void addMatrices(const SparseHandle& handle, Scalar alpha, const Sparse& a, Scalar beta, const Sparse& b,
                 const Sparse& c, void* workspace) {
  handle.run(workspace, [=](Task& task) {
    sumOf(alpha(task), Rows::read(task, "A", a), beta(task), Rows::read(task, "B", b)).write(task, "C", c);
  });
}

}  // namespace cudaemu::cusparse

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
    if (!onlyAsksSize(size, workspace)) multiplyNow(handle, of(a), of(b), of(c), plan, workspace, true);
  });
}

cusparseStatus_t cusparseSpGEMM_copy(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                     const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                     const void* beta, cusparseSpMatDescr_t c, cudaDataType type,
                                     cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t plan) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    of(handle).run(nullptr, [result = resultOf(plan), to = of(c), times = of(handle).scalar("alpha", alpha, type),
                             kept = of(handle).scalar("beta", beta, type)](Task& task) {
      result->writeOffsets(task, "matC", to);
      result->writeIndices(task, "matC", to);
      result->writeValues(task, "matC", to, times(task), kept(task));
    });
  });
}

// The pattern is made once, and the values whenever those of the factors have changed.

cusparseStatus_t cusparseSpGEMMreuse_workEstimation(cusparseHandle_t /*handle*/, cusparseOperation_t ofA,
                                                    cusparseOperation_t ofB, cusparseConstSpMatDescr_t a,
                                                    cusparseConstSpMatDescr_t b, cusparseSpMatDescr_t c,
                                                    cusparseSpGEMMAlg_t /*algorithm*/, cusparseSpGEMMDescr_t /*plan*/,
                                                    size_t* size, void* workspace) {
  return call([&] { checkSparseProduct(ofA, ofB, a, b, c), onlyAsksSize(size, workspace); });
}

cusparseStatus_t cusparseSpGEMMreuse_nnz(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                         cusparseSpMatDescr_t c, cusparseSpGEMMAlg_t /*algorithm*/,
                                         cusparseSpGEMMDescr_t plan, size_t* size, void* workspace, size_t* secondSize,
                                         void* /*second*/, size_t* thirdSize, void* /*third*/) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c);
    at(secondSize) = at(thirdSize) = kWorkspaceBytes;
    if (!onlyAsksSize(size, workspace)) multiplyNow(handle, of(a), of(b), of(c), plan, workspace, false);
  });
}

cusparseStatus_t cusparseSpGEMMreuse_copy(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                          cusparseConstSpMatDescr_t a, cusparseConstSpMatDescr_t b,
                                          cusparseSpMatDescr_t c, cusparseSpGEMMAlg_t /*algorithm*/,
                                          cusparseSpGEMMDescr_t plan, size_t* size, void* workspace) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c);
    if (onlyAsksSize(size, workspace)) return;
    of(handle).run(workspace, [result = resultOf(plan), to = of(c)](Task& task) {
      result->writeOffsets(task, "matC", to);
      result->writeIndices(task, "matC", to);
    });
  });
}

cusparseStatus_t cusparseSpGEMMreuse_compute(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                             const void* alpha, cusparseConstSpMatDescr_t a,
                                             cusparseConstSpMatDescr_t b, const void* beta, cusparseSpMatDescr_t c,
                                             cudaDataType type, cusparseSpGEMMAlg_t /*algorithm*/,
                                             cusparseSpGEMMDescr_t plan) {
  return call([&] {
    checkSparseProduct(ofA, ofB, a, b, c, type);
    of(handle).run(nullptr, [counted = resultOf(plan), left = of(a), right = of(b), to = of(c),
                             times = of(handle).scalar("alpha", alpha, type),
                             kept = of(handle).scalar("beta", beta, type)](Task& task) {
      const Rows product = productOf(Rows::read(task, "matA", left), Rows::read(task, "matB", right), right.columns);
      if (product.starts != counted->starts) throw HostBug{"is given factors whose patterns have changed"};
      product.writeValues(task, "matC", to, times(task), kept(task));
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
