#pragma once

#include <algorithm>

#include "ocelot_like/libraries/cusparse/operands.h"

// How a task reads and writes the operands. Each view checks its bounds and tells the tools as it is made, so the loops
// that use it need no checks. Names must be literals.

namespace cudaemu::cusparse {

struct Values {
  /// `member` is the array's place in a batch.
  Values(Task& task, std::string_view name, const Array& array, int64_t count, Use use, int member = 0);
  /// Only the elements at those places.
  Values(Task& task, std::string_view name, const Array& array, std::span<const uint64_t> places, Use use,
         int member = 0);

  Number operator[](int64_t n) const { return type.load(bytes, n); }
  void set(int64_t n, Number value) const { type.store(bytes, n, value); }
  int64_t index(int64_t n) const {
    return type == kInt ? reinterpret_cast<const int32_t*>(bytes)[n] : reinterpret_cast<const int64_t*>(bytes)[n];
  }
  void setIndex(int64_t n, int64_t value) const { set(n, static_cast<double>(value)); }

  Element type;
  std::byte* bytes;
};

/// For an element that is only moved: what was unwritten in it stays so. The arrays must have one type, and no batch.
void carryHoles(Task& task, const Array& to, int64_t newPlace, const Array& from, int64_t place);

struct DenseView {
  /// If `rowsUsed` is not empty, the other rows are not touched.
  DenseView(Task& task, std::string_view name, const Dense& matrix, Use use, int member = 0,
            const std::vector<bool>& rowsUsed = {});

  Number operator()(int64_t row, int64_t column) const { return shape.values.type.load(bytes, placeOf(row, column)); }
  void set(int64_t row, int64_t column, Number value) const {
    shape.values.type.store(bytes, placeOf(row, column), value);
  }
  int64_t placeOf(int64_t row, int64_t column) const { return row * shape.rowStep() + column * shape.columnStep(); }

  Dense shape;
  std::byte* bytes = nullptr;
};

/// Where a sparse matrix has its entries, in any format.
class Pattern {
 public:
  /// Throws for an index that leaves the matrix, and for offsets that fall or leave the indices.
  Pattern(Task& task, std::string_view name, const Sparse& matrix, int member = 0, Use ofIndices = Use::Read);

  /// Gives `visit` the row, the column and the place in the values of each entry, in the order of storage.
  template <class Visit>
  void forEach(Visit visit) const {
    if (shape.blockRows * shape.blockColumns == 1) return forEachIndex(visit);
    forEachIndex([&](int64_t row, int64_t column, int64_t block) {
      for (int64_t i = 0; i < shape.blockRows; ++i) {
        for (int64_t j = 0; j < shape.blockColumns; ++j)
          visit(row * shape.blockRows + i, column * shape.blockColumns + j, shape.placeInBlock(block, i, j));
      }
    });
  }
  /// An ELL format's padding is not touched.
  Values values(Task& task, Use use) const;
  /// Throws if the rows of a COO matrix are out of order.
  void requireSortedRows() const;
  /// Throws if the offsets leave out the last entries.
  void requireAllEntries() const;

  const Sparse shape;
  /// The indices and values that the offsets lead to.
  int64_t used;
  const Values offsets, indices;

 private:
  template <class Visit>
  void forEachIndex(Visit visit) const;
  int64_t indexAt(int64_t n) const { return indices.bytes == nullptr ? 0 : indices.index(n) - shape.base; }

  std::string_view name_;
  int member_;
};

template <class Visit>
void Pattern::forEachIndex(Visit visit) const {
  const int64_t base = shape.base;
  switch (shape.format) {
    case CUSPARSE_FORMAT_COO:
      for (int64_t n = 0; n < used; ++n) visit(offsets.index(n) - base, indexAt(n), n);
      break;
    case CUSPARSE_FORMAT_BLOCKED_ELL:
      for (int64_t n = 0; n < used; ++n) {
        if (indices.index(n) != -1) visit(n / (used / shape.rows), indexAt(n), n);
      }
      break;
    default:
      for (int64_t line = 0, n = used == 0 ? 0 : offsets.index(0) - base; n < used; ++line) {
        for (const int64_t first = n, end = offsets.index(line + 1) - base; n < end; ++n) {
          const int64_t index = indexAt(n);
          if (shape.sliceRows == 0) {
            const bool isByColumns = shape.format == CUSPARSE_FORMAT_CSC;
            visit(isByColumns ? index : line, isByColumns ? line : index, n);
          } else if (const int64_t row = line * shape.sliceRows + (n - first) % shape.sliceRows;
                     index + base != -1 && row < shape.rows) {
            visit(row, index, n);
          }
        }
      }
  }
}

/// A sparse matrix of our own, by rows and counted from 0.
struct Rows {
  struct Entry {
    int64_t column;
    Number value;
    int64_t place;  ///< In the values that it came from.
  };

  /// The entries of a row keep their order. With no `values`, they are 0.
  static Rows of(const Pattern& pattern, const Values* values,
                 cusparseOperation_t operation = CUSPARSE_OPERATION_NON_TRANSPOSE);
  static Rows read(Task& task, std::string_view name, const Sparse& matrix,
                   cusparseOperation_t operation = CUSPARSE_OPERATION_NON_TRANSPOSE);

  int64_t size() const { return std::ssize(starts) - 1; }
  std::span<Entry> operator[](int64_t row) {
    return {entries.data() + starts.data()[row], entries.data() + starts.data()[row + 1]};
  }
  void endRow() { starts.push_back(std::ssize(entries)); }
  void sortEachRow();
  /// Ends the row that is being added, with its entries sorted and those of one column summed.
  void endRowOfSums();

  // Into a CSR or COO matrix, or the transpose into a CSC one.
  void writeOffsets(Task& task, std::string_view name, const Sparse& to) const;
  void writeIndices(Task& task, std::string_view name, const Sparse& to) const;
  void writeValues(Task& task, std::string_view name, const Sparse& to, Number alpha = 1, Number beta = 0) const;
  void write(Task& task, std::string_view name, const Sparse& to) const;

  std::vector<int64_t> starts{0};
  std::vector<Entry> entries;
};

inline Number conjugateFor(cusparseOperation_t operation, Number value) {
  return operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE ? std::conj(value) : value;
}

/// Arithmetic on real numbers stays real, so that an infinity does not turn into NaN.
inline Number times(Number a, Number b) { return a.imag() == 0 && b.imag() == 0 ? a.real() * b.real() : a * b; }
inline Number over(Number a, Number b) { return a.imag() == 0 && b.imag() == 0 ? a.real() / b.real() : a / b; }

/// With a beta of 0, a result is not read.
inline Use useFor(Number beta) { return beta == 0.0 ? Use::Written : Use::Updated; }
inline Number combine(Number alpha, Number sum, Number beta, Number old) {
  return beta == 0.0 ? times(alpha, sum) : times(alpha, sum) + times(beta, old);
}

/// A dense matrix of our own, by rows, for the inner loops. `T` is `double` or `Number`.
template <class T>
struct Grid {
  static T narrowed(Number value) {
    if constexpr (std::is_same_v<T, double>) {
      return value.real();
    } else {
      return value;
    }
  }

  Grid(int64_t rows, int64_t columns) : width(columns), cells(static_cast<size_t>(rows * columns)) {}
  /// The view is already transposed, if the operation does that.
  Grid(const DenseView& from, cusparseOperation_t operation, const std::vector<bool>& rowsUsed = {})
      : Grid(from.shape.rows, from.shape.columns) {
    for (int64_t row = 0; row < from.shape.rows; ++row) {
      if (!rowsUsed.empty() && !rowsUsed[static_cast<size_t>(row)]) continue;
      for (int64_t column = 0; column < width; ++column)
        (*this)[row][column] = narrowed(conjugateFor(operation, from(row, column)));
    }
  }

  T* operator[](int64_t row) { return cells.data() + row * width; }
  void addTo(int64_t row, T factor, const T* terms) {
    for (T* sum = (*this)[row]; const T term : std::span(terms, static_cast<size_t>(width))) *sum++ += factor * term;
  }
  void combineInto(const DenseView& to, Number alpha, Number beta) {
    for (int64_t row = 0; row < to.shape.rows; ++row) {
      for (int64_t column = 0; column < width; ++column)
        to.set(row, column, combine(alpha, (*this)[row][column], beta, to(row, column)));
    }
  }

  int64_t width;
  std::vector<T> cells;
};

template <class Body>
void withArithmeticFor(Element type, Body body) {
  type.isComplex() ? body.template operator()<Number>() : body.template operator()<double>();
}

}  // namespace cudaemu::cusparse
