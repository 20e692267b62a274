// Triangular systems, and the incomplete factorisations that make them.

#include <mutex>

#include "ocelot_like/libraries/common/call.h"
#include "ocelot_like/libraries/cusparse/routines.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

/// One triangle of a matrix, after its operation. The entries of the other are ignored.
struct Triangle {
  Triangle() = default;
  Triangle(Rows all, const Sparse& shape, Operation operation)
      : isLower((shape.fillMode == CUSPARSE_FILL_MODE_LOWER) == (operation == CUSPARSE_OPERATION_NON_TRANSPOSE)),
        isUnit(shape.diagonal == CUSPARSE_DIAG_TYPE_UNIT),
        diagonal(static_cast<size_t>(all.size()), isUnit ? 1 : 0) {
    for (int64_t row = 0; row < all.size(); ++row) {
      for (const Rows::Entry& entry : all[row]) {
        if (entry.column == row && !isUnit) diagonal.data()[row] += entry.value;
        if (isLower ? entry.column < row : entry.column > row) rest.entries.push_back(entry);
      }
      rest.endRow();
    }
  }

  void solve(Task& task, const TriangularSystem& p, const char* nameOfB, const char* nameOfX) {
    const DenseView x(task, nameOfX, p.x, Use::Written);
    withArithmeticFor(p.x.values.type, [&]<class T>() {
      Grid<T> grid({task, nameOfB, p.b.after(p.ofB), Use::Read}, p.ofB);
      for (int64_t step = 0; step < rest.size(); ++step) {
        const int64_t row = isLower ? step : rest.size() - 1 - step;
        for (const Rows::Entry& entry : rest[row]) grid.addTo(row, -grid.narrowed(entry.value), grid[entry.column]);
        for (int64_t column = 0; column < grid.width; ++column)
          grid[row][column] /= grid.narrowed(diagonal.data()[row]);
      }
      grid.combineInto(x, p.alpha(task), 0);
    });
  }

  bool isLower = true;
  bool isUnit = false;
  std::vector<Number> diagonal;
  Rows rest;
};

void checkSizes(const TriangularSystem& p) {
  checked(p.ofA);
  const Dense right = p.b.after(checked(p.ofB));
  requireEqual(p.a.height(), p.a.width(), "the rows and the columns of the matrix");
  requireEqual(p.a.height(), right.rows, "the rows of the matrix and of the right-hand side");
  requireEqual(p.a.height(), p.x.rows, "the rows of the matrix and of the solution");
  requireEqual(right.columns, p.x.columns, "the columns of the right-hand side and of the solution");
}

/// Only the call that solves it reads alpha.
TriangularSystem problemOf(cusparseHandle_t handle, Operation ofA, Operation ofB, const Sparse& a, const Dense& b,
                           const Dense& x, cudaDataType type) {
  of(handle);
  requireTypes(a.values.type, b.values.type, x.values.type, type);
  const TriangularSystem problem{checked(ofA, x.values.type), a, {}, ofB, b, x};
  checkSizes(problem);
  return problem;
}

/// SpSV needs no vectors until it solves.
TriangularSystem problemOf(cusparseHandle_t handle, Operation ofA, const Sparse& a, cusparseConstDnVecDescr_t b,
                           cusparseConstDnVecDescr_t x, cudaDataType type) {
  const auto orAny = [&](cusparseConstDnVecDescr_t given) {
    return given ? of(given) : Dense{{nullptr, valueTypeOf(type)}, a.height()};
  };
  return problemOf(handle, ofA, CUSPARSE_OPERATION_NON_TRANSPOSE, a, orAny(b), orAny(x), type);
}

/// The descriptor of SpSV or SpSM. As on a GPU, it keeps the values that the analysis saw.
struct Analysis {
  /// Tasks use it. The lock is for a program that has not ordered them.
  struct Kept {
    std::mutex mutex;
    Triangle triangle;
  };

  std::shared_ptr<Kept> kept{};
  Operation operation{};
  Sparse a{};
  void* workspace = nullptr;
};

void analyse(cusparseHandle_t handle, const void* plan, const TriangularSystem& p, void* workspace) {
  if (p.a.count != 0) requireWorkspace(workspace);
  Analysis& analysis = held<Analysis>(plan) = {std::make_shared<Analysis::Kept>(), p.ofA, p.a, workspace};
  of(handle).run(workspace, [analysis](Task& task) {
    const std::scoped_lock lock(analysis.kept->mutex);
    analysis.kept->triangle = {Rows::read(task, "matA", analysis.a, analysis.operation), analysis.a,
                               analysis.operation};
  });
}

const Analysis& analysed(const void* plan) {
  require(held<Analysis>(plan).kept != nullptr, cudaErrorInitializationError, "the analysis must come first");
  return held<Analysis>(plan);
}

void update(cusparseHandle_t handle, const void* plan, void* values, bool isDiagonal) {
  Analysis analysis = analysed(plan);
  analysis.a.values.address = values;
  of(handle).run(analysis.workspace, [analysis, isDiagonal](Task& task) {
    const std::scoped_lock lock(analysis.kept->mutex);
    Triangle& triangle = analysis.kept->triangle;
    if (!isDiagonal)
      return void(
          triangle = {Rows::read(task, "newValues", analysis.a, analysis.operation), analysis.a, analysis.operation});
    const int64_t count = triangle.isUnit ? 0 : triangle.rest.size();
    const Values given(task, "newValues", analysis.a.values, count, Use::Read);
    for (int64_t n = 0; n < count; ++n) triangle.diagonal.data()[n] = conjugateFor(analysis.operation, given[n]);
  });
}

void solveAnalysed(cusparseHandle_t handle, const void* plan, TriangularSystem p, Scalar alpha, bool isOfVectors) {
  p.alpha = alpha;
  const Analysis& analysis = analysed(plan);
  requireEqual(analysis.a.height(), p.a.height(), "the rows of the matrix that was analysed and of this one");
  // The workspace is where a GPU keeps the analysis, so it must still be there.
  of(handle).run(analysis.workspace, [kept = analysis.kept, p, isOfVectors](Task& task) {
    const std::scoped_lock lock(kept->mutex);
    kept->triangle.solve(task, p, isOfVectors ? "vecX" : "matB", isOfVectors ? "vecY" : "matC");
  });
}

/// The entry of a sorted row in that column, or null.
Rows::Entry* entryAt(std::span<Rows::Entry> row, int64_t column) {
  const auto found = std::ranges::lower_bound(row, column, {}, &Rows::Entry::column);
  return found != row.end() && found->column == column ? &*found : nullptr;
}

SharedPivotInfo analysedPivots(const void* info) {
  require(held<SharedPivotInfo>(info)->isAnalysed, cudaErrorInvalidValue, "the analysis must come first");
  return held<SharedPivotInfo>(info);
}

void noteZero(PivotInfo& info, const Sparse& a, int64_t row) {
  if (info.zeroAt == -1) info.zeroAt = static_cast<int>(row / a.blockRows) + a.base;
}

/// One row of ILU(0). The earlier rows are done.
void eliminateLu(Rows& rows, int64_t row) {
  for (Rows::Entry& factor : rows[row]) {
    if (factor.column >= row) break;
    const Rows::Entry* pivot = entryAt(rows[factor.column], factor.column);
    factor.value = over(factor.value, pivot == nullptr ? 0 : pivot->value);
    for (const Rows::Entry& above : rows[factor.column]) {
      if (Rows::Entry* entry = above.column > factor.column ? entryAt(rows[row], above.column) : nullptr)
        entry->value -= times(factor.value, above.value);
    }
  }
}

/// One row of IC(0), which uses only the lower triangle.
void eliminateCholesky(Rows& rows, int64_t row) {
  for (Rows::Entry& entry : rows[row]) {
    if (entry.column > row) break;
    for (const Rows::Entry& above : rows[entry.column]) {
      if (const Rows::Entry* left = above.column < entry.column ? entryAt(rows[row], above.column) : nullptr)
        entry.value -= times(left->value, std::conj(above.value));
    }
    const Rows::Entry* pivot = entryAt(rows[entry.column], entry.column);
    entry.value = entry.column == row ? std::sqrt(std::max(entry.value.real(), 0.0))
                                      : over(entry.value, pivot == nullptr ? 0 : pivot->value);
  }
}

cusparseStatus_t tellZeroPivot(cusparseHandle_t handle, const void* info, int* position,
                               const char* name = __builtin_FUNCTION()) {
  SharedPivotInfo kept;
  const auto body = [&] {
    kept = held<SharedPivotInfo>(info);
    of(handle).runFor(arrayOf(position), nullptr, [kept](Task&) { return kept->zeroAt; });
    if (of(handle).pointerMode == CUSPARSE_POINTER_MODE_DEVICE) of(handle).run(nullptr, [](Task&) {}, true);
  };
  const cusparseStatus_t status = call(body, name);
  return status == CUSPARSE_STATUS_SUCCESS && kept->zeroAt != -1 ? CUSPARSE_STATUS_ZERO_PIVOT : status;
}

}  // namespace

void findMissingPivot(const SparseHandle& handle, const Sparse& a, const void* info, void* workspace) {
  held<SharedPivotInfo>(info)->isAnalysed = true;
  handle.run(workspace, [a, kept = held<SharedPivotInfo>(info)](Task& task) {
    kept->zeroAt = -1;
    std::vector<bool> isThere(static_cast<size_t>(a.height()), a.diagonal == CUSPARSE_DIAG_TYPE_UNIT);
    Pattern(task, "A", a).forEach([&](int64_t row, int64_t column, int64_t) {
      if (row == column) isThere[static_cast<size_t>(row)] = true;
    });
    if (const auto missing = std::find(isThere.begin(), isThere.end(), false); missing != isThere.end())
      noteZero(*kept, a, missing - isThere.begin());
  });
}

void solveBlocks(const SparseHandle& handle, const TriangularSystem& p, const void* info, void* workspace) {
  checkSizes(p);
  handle.run(workspace, [p, kept = analysedPivots(info)](Task& task) {
    Triangle triangle(Rows::read(task, "A", p.a, p.ofA), p.a, p.ofA);
    if (const auto zero = std::ranges::find(triangle.diagonal, 0.0); zero != triangle.diagonal.end())
      noteZero(*kept, p.a, zero - triangle.diagonal.begin());
    triangle.solve(task, p, "B", "X");
  });
}

void factorIncompletely(const SparseHandle& handle, const Sparse& a, bool isCholesky, const void* info,
                        void* workspace) {
  const SharedPivotInfo kept = analysedPivots(info);
  handle.run(workspace, [a, isCholesky, kept, boost = kept->boost](Task& task) {
    const Pattern pattern(task, "A", a);
    const Values values = pattern.values(task, Use::Updated);
    Rows rows = Rows::of(pattern, &values);
    rows.sortEachRow();
    const auto [tolerance, replacement] =
        boost ? std::pair(boost->first(task).real(), boost->second(task)) : std::pair(-1.0, Number());
    kept->zeroAt = -1;
    for (int64_t row = 0; row < rows.size(); ++row) {
      isCholesky ? eliminateCholesky(rows, row) : eliminateLu(rows, row);
      Rows::Entry* pivot = entryAt(rows[row], row);
      if (pivot != nullptr && std::abs(pivot->value) <= tolerance) pivot->value = replacement;
      if (pivot == nullptr || pivot->value == 0.0) noteZero(*kept, a, row);
    }
    for (const Rows::Entry& entry : rows.entries) values.set(entry.place, entry.value);
  });
}

void solveTridiagonal(const SparseHandle& handle, const std::array<Dense, 3>& diagonals, const Dense& x,
                      void* workspace) {
  if (x.rows < 3) refuse("is given a system of fewer than 3 equations");
  handle.run(workspace, [=, gtsv = Fortran("zgtsv_")](Task& task) {
    // The first element below the diagonal, and the last above it, lie outside the matrix.
    Dense below = diagonals[0];
    Dense above = diagonals[2];
    below.values.address = static_cast<std::byte*>(below.values.address) + below.values.type.bytes();
    below.rows = above.rows = x.rows - 1;
    const std::array given{DenseView(task, "dl", below, Use::Read), DenseView(task, "d", diagonals[1], Use::Read),
                           DenseView(task, "du", above, Use::Read), DenseView(task, "B", x, Use::Updated)};
    const auto m = static_cast<int>(x.rows);
    Grid<Number> copies(4, m);
    for (int64_t column = 0; column < x.columns; ++column) {
      for (int n = 0; const DenseView& each : given) {
        for (int row = 0; row < each.shape.rows; ++row) copies[n][row] = each(row, column);
        ++n;
      }
      const int one = 1;
      int info = 0;
      gtsv({&m, &one, copies[0], copies[1], copies[2], copies[3], &m, &info});
      for (int row = 0; row < m; ++row) given[3].set(row, column, info == 0 ? copies[3][row] : NAN);
    }
  });
}

}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseSpSV_createDescr(cusparseSpSVDescr_t* plan) {
  return call([&] { create(plan, Analysis{}); });
}

cusparseStatus_t cusparseSpSV_destroyDescr(cusparseSpSVDescr_t plan) {
  return call([&] { destroy<Analysis>(plan); });
}

cusparseStatus_t cusparseSpSV_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, const void* /*alpha*/,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t b,
                                         cusparseDnVecDescr_t x, cudaDataType type, cusparseSpSVAlg_t /*algorithm*/,
                                         cusparseSpSVDescr_t /*plan*/, size_t* size) {
  return call([&] { problemOf(handle, ofA, of(a), b, x, type), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSpSV_analysis(cusparseHandle_t handle, cusparseOperation_t ofA, const void* /*alpha*/,
                                       cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t b, cusparseDnVecDescr_t x,
                                       cudaDataType type, cusparseSpSVAlg_t /*algorithm*/, cusparseSpSVDescr_t plan,
                                       void* workspace) {
  return call([&] { analyse(handle, plan, problemOf(handle, ofA, of(a), b, x, type), workspace); });
}

cusparseStatus_t cusparseSpSV_updateMatrix(cusparseHandle_t handle, cusparseSpSVDescr_t plan, void* values,
                                           cusparseSpSVUpdate_t part) {
  return call([&] { update(handle, plan, values, part == CUSPARSE_SPSV_UPDATE_DIAGONAL); });
}

cusparseStatus_t cusparseSpSV_solve(cusparseHandle_t handle, cusparseOperation_t ofA, const void* alpha,
                                    cusparseConstSpMatDescr_t a, cusparseConstDnVecDescr_t b, cusparseDnVecDescr_t x,
                                    cudaDataType type, cusparseSpSVAlg_t /*algorithm*/, cusparseSpSVDescr_t plan) {
  return call([&] {
    solveAnalysed(handle, plan, problemOf(handle, ofA, CUSPARSE_OPERATION_NON_TRANSPOSE, of(a), of(b), of(x), type),
                  of(handle).scalar("alpha", alpha, type), true);
  });
}

cusparseStatus_t cusparseSpSM_createDescr(cusparseSpSMDescr_t* plan) {
  return call([&] { create(plan, Analysis{}); });
}

cusparseStatus_t cusparseSpSM_destroyDescr(cusparseSpSMDescr_t plan) {
  return call([&] { destroy<Analysis>(plan); });
}

cusparseStatus_t cusparseSpSM_bufferSize(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                         const void* /*alpha*/, cusparseConstSpMatDescr_t a,
                                         cusparseConstDnMatDescr_t b, cusparseDnMatDescr_t x, cudaDataType type,
                                         cusparseSpSMAlg_t /*algorithm*/, cusparseSpSMDescr_t /*plan*/, size_t* size) {
  return call([&] { problemOf(handle, ofA, ofB, of(a), of(b), of(x), type), at(size) = kWorkspaceBytes; });
}

cusparseStatus_t cusparseSpSM_analysis(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                       const void* /*alpha*/, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                       cusparseDnMatDescr_t x, cudaDataType type, cusparseSpSMAlg_t /*algorithm*/,
                                       cusparseSpSMDescr_t plan, void* workspace) {
  return call([&] { analyse(handle, plan, problemOf(handle, ofA, ofB, of(a), of(b), of(x), type), workspace); });
}

cusparseStatus_t cusparseSpSM_updateMatrix(cusparseHandle_t handle, cusparseSpSMDescr_t plan, void* values,
                                           cusparseSpSMUpdate_t part) {
  return call([&] { update(handle, plan, values, part == CUSPARSE_SPSM_UPDATE_DIAGONAL); });
}

cusparseStatus_t cusparseSpSM_solve(cusparseHandle_t handle, cusparseOperation_t ofA, cusparseOperation_t ofB,
                                    const void* alpha, cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                    cusparseDnMatDescr_t x, cudaDataType type, cusparseSpSMAlg_t /*algorithm*/,
                                    cusparseSpSMDescr_t plan) {
  return call([&] {
    solveAnalysed(handle, plan, problemOf(handle, ofA, ofB, of(a), of(b), of(x), type),
                  of(handle).scalar("alpha", alpha, type), false);
  });
}

#define PIVOT_INFO(Name, name)                                                                              \
  cusparseStatus_t cusparseCreate##Name##Info(name##Info_t* info) {                                         \
    return call([&] { create(info, std::make_shared<PivotInfo>()); });                                      \
  }                                                                                                         \
  cusparseStatus_t cusparseDestroy##Name##Info(name##Info_t info) {                                         \
    return call([&] { destroy<SharedPivotInfo>(info); });                                                   \
  }                                                                                                         \
  cusparseStatus_t cusparseX##name##_zeroPivot(cusparseHandle_t handle, name##Info_t info, int* position) { \
    return tellZeroPivot(handle, info, position);                                                           \
  }
PIVOT_INFO(Csrilu02, csrilu02)
PIVOT_INFO(Csric02, csric02)
PIVOT_INFO(Bsrsv2, bsrsv2)
PIVOT_INFO(Bsrsm2, bsrsm2)
#undef PIVOT_INFO
