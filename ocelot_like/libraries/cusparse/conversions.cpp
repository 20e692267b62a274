// From one format to another, and the sorts.

#include "ocelot_like/libraries/cusparse/routines.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

Sparse inFormat(cusparseFormat_t format, int m, int n, int count, const int* offsets, const int* indices, int base) {
  Sparse matrix = csrOf(m, n, count, {}, offsets, indices, base);
  matrix.format = format;
  return matrix;
}

/// No parameter says where these count from, so any index that fits either base will do.
Sparse cooOf(int m, int n, int count, const int* rows, const int* columns) {
  Sparse matrix = inFormat(CUSPARSE_FORMAT_COO, m, n, count, rows, columns, 0);
  ++matrix.rows;
  ++matrix.columns;
  return matrix;
}

Operation operationFor(bool transposes) {
  return transposes ? CUSPARSE_OPERATION_TRANSPOSE : CUSPARSE_OPERATION_NON_TRANSPOSE;
}

/// By the lines, and within each by the other index. The permutation's elements move with their entries.
void sortEntries(cusparseHandle_t handle, const Sparse& matrix, bool isByColumns, int* permutation, void* workspace) {
  if (matrix.format == CUSPARSE_FORMAT_COO && matrix.count != 0) requireWorkspace(workspace);
  of(handle).run(workspace, [=](Task& task) {
    const Pattern pattern(task, "indices", matrix, 0, Use::Updated);
    const Values order(task, "P", arrayOf(permutation), permutation == nullptr ? 0 : pattern.used, Use::Updated);
    Rows rows = Rows::of(pattern, permutation == nullptr ? nullptr : &order, operationFor(isByColumns));
    rows.sortEachRow();
    const bool isCoo = matrix.format == CUSPARSE_FORMAT_COO;
    const Values& major = isByColumns ? pattern.indices : pattern.offsets;
    const Values& minor = isCoo && isByColumns ? pattern.offsets : pattern.indices;
    for (int64_t line = 0, n = pattern.used - rows.starts.back(); line < rows.size(); ++line) {
      for (const Rows::Entry& entry : rows[line]) {
        if (isCoo) major.setIndex(n, line);
        if (permutation != nullptr) order.set(n, entry.value);
        minor.setIndex(n++, entry.column + matrix.base);
      }
    }
  });
}

Rows nonzerosOf(const DenseView& dense) {
  Rows rows;
  for (int64_t row = 0; row < dense.shape.rows; ++row) {
    for (int64_t column = 0; column < dense.shape.columns; ++column) {
      if (const Number value = dense(row, column); value != 0.0) rows.entries.push_back({column, value, 0});
    }
    rows.endRow();
  }
  return rows;
}

Rows entriesAbove(Rows all, double tolerance) {
  Rows kept;
  for (int64_t row = 0; row < all.size(); ++row) {
    std::ranges::copy_if(all[row], std::back_inserter(kept.entries),
                         [&](const Rows::Entry& entry) { return !(std::abs(entry.value) <= tolerance); });
    kept.endRow();
  }
  return kept;
}

Number writeCounts(Task& task, Rows rows, int* perRow) {
  const Values counts(task, "nnzPerRow", arrayOf(perRow), rows.size(), Use::Written);
  for (int64_t row = 0; row < rows.size(); ++row) counts.setIndex(row, std::ssize(rows[row]));
  return static_cast<double>(rows.starts.back());
}

void requireSameMatrix(const Dense& dense, const Sparse& sparse) {
  requireEqual(dense.rows, sparse.height(), "the rows of the dense and the sparse matrix");
  requireEqual(dense.columns, sparse.width(), "the columns of the dense and the sparse matrix");
  require(dense.values.type == sparse.values.type, cudaErrorNotSupported, "the two matrices must have one type");
}

/// With the sparse matrix's lines as its rows.
Dense alignedWith(const Dense& dense, const Sparse& sparse) {
  requireSameMatrix(dense, sparse);
  require(sparse.format != CUSPARSE_FORMAT_BSR && sparse.sliceRows == 0, cudaErrorNotSupported,
          "cuSPARSE does not convert to that format");
  return sparse.format == CUSPARSE_FORMAT_CSC ? dense.transposed() : dense;
}

/// The blocks that hold an entry.
Rows blocksOf(Rows rows, int64_t size) {
  Rows blocks;
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (const Rows::Entry& entry : rows[row]) blocks.entries.push_back({entry.column / size, 0, 0});
    if ((row + 1) % size == 0 || row + 1 == rows.size()) blocks.endRowOfSums();
  }
  return blocks;
}

}  // namespace

void countNonzeros(const SparseHandle& handle, const Dense& a, int* perRow, int* total) {
  handle.runFor(arrayOf(total), nullptr,
                [=](Task& task) { return writeCounts(task, nonzerosOf({task, "A", a, Use::Read}), perRow); });
}

void countAbove(const SparseHandle& handle, const Sparse& a, double tolerance, int* perRow, int* total) {
  handle.runFor(arrayOf(total), nullptr, [=](Task& task) {
    return writeCounts(task, entriesAbove(Rows::read(task, "A", a), tolerance), perRow);
  });
}

void keepAbove(const SparseHandle& handle, const Sparse& a, double tolerance, const Sparse& c) {
  handle.run(nullptr, [=](Task& task) { entriesAbove(Rows::read(task, "A", a), tolerance).write(task, "C", c); });
}

void expandBlocks(const SparseHandle& handle, const Sparse& a, const Sparse& c) {
  handle.run(nullptr, [=](Task& task) { Rows::read(task, "A", a).write(task, "C", c); });
}

void gatherBlocks(const SparseHandle& handle, const Sparse& a, const Sparse& c) {
  handle.run(nullptr, [=](Task& task) {
    const int64_t size = c.blockRows;
    Rows rows = Rows::read(task, "A", a);
    Rows blocks = blocksOf(rows, size);
    blocks.writeOffsets(task, "C", c);
    blocks.writeIndices(task, "C", c);
    const int64_t count = blocks.starts.back() * size * size;
    const Values values(task, "C", c.values, count, Use::Written);
    std::fill_n(values.bytes, count * values.type.bytes(), std::byte{});
    for (int64_t row = 0; row < rows.size(); ++row) {
      for (const auto& [column, value, place] : rows[row]) {
        const int64_t block = &*std::ranges::lower_bound(blocks[row / size], column / size, {}, &Rows::Entry::column) -
                              blocks.entries.data();
        values.set(c.placeInBlock(block, row % size, column % size), value);
      }
    }
  });
}

}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseSparseToDense(cusparseHandle_t handle, cusparseConstSpMatDescr_t from, cusparseDnMatDescr_t to,
                                       cusparseSparseToDenseAlg_t /*algorithm*/, void* workspace) {
  return call([&] {
    requireSameMatrix(of(to), of(from));
    of(handle).run(workspace, [a = of(from), b = of(to)](Task& task) {
      const DenseView dense(task, "matB", b, Use::Written);
      const Dense lines = b.isByRows ? b : b.transposed();
      const int64_t bytes = b.values.type.bytes();
      for (int64_t line = 0; dense.bytes != nullptr && line < lines.rows; ++line)
        std::fill_n(dense.bytes + line * b.leading * bytes, lines.columns * bytes, std::byte{});
      const Pattern pattern(task, "matA", a);
      const Values values = pattern.values(task, Use::Moved);
      pattern.forEach([&](int64_t row, int64_t column, int64_t place) {
        dense.set(row, column, values[place]);
        carryHoles(task, b.values, dense.placeOf(row, column), a.values, place);
      });
    });
  });
}

cusparseStatus_t cusparseDenseToSparse_analysis(cusparseHandle_t handle, cusparseConstDnMatDescr_t from,
                                                cusparseSpMatDescr_t to, cusparseDenseToSparseAlg_t /*algorithm*/,
                                                void* workspace) {
  return call([&] {
    const Dense a = alignedWith(of(from), of(to));
    if (of(to).format == CUSPARSE_FORMAT_BLOCKED_ELL) return;
    const auto count = std::make_shared<int64_t>();
    const auto analyse = [a, b = of(to), count](Task& task) {
      const Rows rows = nonzerosOf({task, "matA", a, Use::Read});
      if (b.format != CUSPARSE_FORMAT_COO) rows.writeOffsets(task, "matB", b);
      *count = rows.starts.back();
    };
    of(handle).run(workspace, analyse, true);
    of(to).count = *count;
  });
}

cusparseStatus_t cusparseDenseToSparse_convert(cusparseHandle_t handle, cusparseConstDnMatDescr_t from,
                                               cusparseSpMatDescr_t to, cusparseDenseToSparseAlg_t /*algorithm*/,
                                               void* workspace) {
  return call([&] {
    of(handle).run(workspace, [a = alignedWith(of(from), of(to)), b = of(to)](Task& task) {
      const DenseView dense(task, "matA", a, Use::Read);
      if (b.format != CUSPARSE_FORMAT_BLOCKED_ELL) return nonzerosOf(dense).write(task, "matB", b);
      const Pattern pattern(task, "matB", b);  // The program has chosen the blocks.
      const Values values = pattern.values(task, Use::Written);
      pattern.forEach([&](int64_t row, int64_t column, int64_t place) { values.set(place, dense(row, column)); });
    });
  });
}

cusparseStatus_t cusparseCsr2cscEx2(cusparseHandle_t handle, int m, int n, int count, const void* values,
                                    const int* offsets, const int* indices, void* newValues, int* newOffsets,
                                    int* newIndices, cudaDataType type, cusparseAction_t action,
                                    cusparseIndexBase_t base, cusparseCsr2CscAlg_t /*algorithm*/, void* workspace) {
  return call([&] {
    Sparse from = inFormat(CUSPARSE_FORMAT_CSR, m, n, count, offsets, indices, baseOf(base));
    Sparse to = inFormat(CUSPARSE_FORMAT_CSC, m, n, count, newOffsets, newIndices, base);
    from.values = {const_cast<void*>(values), valueTypeOf(type)};
    to.values = {newValues, from.values.type};
    of(handle).run(workspace, [=](Task& task) {
      const Pattern pattern(task, "csr", from);
      std::optional<Values> moved;
      if (action == CUSPARSE_ACTION_NUMERIC) moved = pattern.values(task, Use::Moved);
      const Rows columns = Rows::of(pattern, moved ? &*moved : nullptr, CUSPARSE_OPERATION_TRANSPOSE);
      columns.writeOffsets(task, "cscColPtr", to);
      columns.writeIndices(task, "cscRowInd", to);
      if (!moved) return;
      columns.writeValues(task, "cscVal", to);
      for (int64_t next = 0; const Rows::Entry& entry : columns.entries)
        carryHoles(task, to.values, next++, from.values, entry.place);
    });
  });
}

cusparseStatus_t cusparseXcoo2csr(cusparseHandle_t handle, const int* rows, int count, int m, int* offsets,
                                  cusparseIndexBase_t base) {
  return call([&] {
    const Sparse to = inFormat(CUSPARSE_FORMAT_CSR, m, 1, count, offsets, nullptr, baseOf(base));
    Sparse from = inFormat(CUSPARSE_FORMAT_COO, m, 1, count, rows, nullptr, base);
    from.indices = kNoIndices;
    of(handle).run(nullptr, [=](Task& task) {
      const Pattern pattern(task, "cooRowInd", from);
      Rows::of(pattern, nullptr).writeOffsets(task, "csrRowPtr", to);
      pattern.requireSortedRows();
    });
  });
}

cusparseStatus_t cusparseXcsr2coo(cusparseHandle_t handle, const int* offsets, int count, int m, int* rows,
                                  cusparseIndexBase_t base) {
  return call([&] {
    Sparse from = inFormat(CUSPARSE_FORMAT_CSR, m, 1, count, offsets, nullptr, baseOf(base));
    from.indices = kNoIndices;
    of(handle).run(nullptr, [=](Task& task) {
      const Pattern pattern(task, "csrRowPtr", from);
      const Values to(task, "cooRowInd", arrayOf(rows), pattern.used, Use::Written);
      pattern.forEach([&](int64_t row, int64_t, int64_t n) { to.setIndex(n, row + base); });
    });
  });
}

cusparseStatus_t cusparseXcsr2bsrNnz(cusparseHandle_t handle, cusparseDirection_t direction, int m, int n,
                                     cusparseMatDescr_t traitsA, const int* offsetsA, const int* indicesA, int size,
                                     cusparseMatDescr_t traitsC, int* offsetsC, int* total) {
  return call([&] {
    const Sparse a = csrOf(m, n, Sparse::kAsOffsetsSay, traitsA, {}, offsetsA, indicesA);
    const Sparse c = withBlocks(csrOf(0, 0, 0, traitsC, {}, offsetsC, nullptr), size, direction);
    of(handle).runFor(arrayOf(total), nullptr, [=](Task& task) {
      const Rows blocks = blocksOf(Rows::of({task, "A", a}, nullptr), size);
      blocks.writeOffsets(task, "C", c);
      return static_cast<double>(blocks.starts.back());
    });
  });
}

cusparseStatus_t cusparseCreateIdentityPermutation(cusparseHandle_t handle, int count, int* permutation) {
  return call([&] {
    require(count >= 0);
    of(handle).run(nullptr, [=](Task& task) {
      const Values order(task, "p", arrayOf(permutation), count, Use::Written);
      for (int n = 0; n < count; ++n) order.setIndex(n, n);
    });
  });
}

cusparseStatus_t cusparseXcoosortByRow(cusparseHandle_t handle, int m, int n, int count, int* rows, int* columns,
                                       int* permutation, void* workspace) {
  return call([&] { sortEntries(handle, cooOf(m, n, count, rows, columns), false, permutation, workspace); });
}

cusparseStatus_t cusparseXcoosortByColumn(cusparseHandle_t handle, int m, int n, int count, int* rows, int* columns,
                                          int* permutation, void* workspace) {
  return call([&] { sortEntries(handle, cooOf(m, n, count, rows, columns), true, permutation, workspace); });
}

cusparseStatus_t cusparseXcsrsort(cusparseHandle_t handle, int m, int n, int count, cusparseMatDescr_t traits,
                                  const int* offsets, int* indices, int* permutation, void* workspace) {
  return call([&] {
    sortEntries(handle, inFormat(CUSPARSE_FORMAT_CSR, m, n, count, offsets, indices, held<MatrixTraits>(traits).base),
                false, permutation, workspace);
  });
}

cusparseStatus_t cusparseXcscsort(cusparseHandle_t handle, int m, int n, int count, cusparseMatDescr_t traits,
                                  const int* offsets, int* indices, int* permutation, void* workspace) {
  return call([&] {
    sortEntries(handle, inFormat(CUSPARSE_FORMAT_CSC, m, n, count, offsets, indices, held<MatrixTraits>(traits).base),
                true, permutation, workspace);
  });
}
