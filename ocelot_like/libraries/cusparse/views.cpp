#include "ocelot_like/libraries/cusparse/views.h"

#include <fmt/core.h>

#include <numeric>

namespace cudaemu::cusparse {
namespace {

Slices slicesOf(const Array& array, int member) {
  const int64_t offset = member * array.batchStride * array.type.bytes();
  return {reinterpret_cast<uint64_t>(array.address) + static_cast<uint64_t>(offset), array.type.bytes()};
}

Dimension along(const Array& array, int64_t count, int64_t step) {
  return {static_cast<uint64_t>(count), static_cast<uint64_t>(step) * array.type.bytes()};
}

bool hasOffsets(const Sparse& matrix) {
  return matrix.format != CUSPARSE_FORMAT_COO && matrix.format != CUSPARSE_FORMAT_BLOCKED_ELL;
}

/// The rows, columns or slices that have an offset each.
int64_t linesOf(const Sparse& matrix) {
  if (matrix.sliceRows != 0) return (matrix.rows + matrix.sliceRows - 1) / matrix.sliceRows;
  return matrix.format == CUSPARSE_FORMAT_CSC ? matrix.columns : matrix.rows;
}

/// For a number outside its range, which would end with `last` if it began with 0.
std::string hintOnIndex(int64_t given, int base, int64_t last) {
  if (base == 0 && given - 1 == last) return "if the indices count from one, say so with CUSPARSE_INDEX_BASE_ONE";
  if (base == 1 && given == 0) return "if the indices count from zero, say so with CUSPARSE_INDEX_BASE_ZERO";
  return "check the matrix's sizes and the type of its indices against what filled them";
}

}  // namespace

Values::Values(Task& task, std::string_view name, const Array& array, int64_t count, Use use, int member)
    : type(array.type) {
  Slices slices = slicesOf(array, member);
  slices.dimensions = {along(array, count, 1)};
  bytes = task.reach(name, slices, use);
}

Values::Values(Task& task, std::string_view name, const Array& array, std::span<const uint64_t> places, Use use,
               int member)
    : type(array.type) {
  Slices slices = slicesOf(array, member);
  slices.starts = places;
  bytes = places.empty() ? nullptr : task.reach(name, slices, use);
}

void carryHoles(Task& task, const Array& to, int64_t newPlace, const Array& from, int64_t place) {
  const auto addressOf = [](const Array& array, int64_t n) {
    return reinterpret_cast<uint64_t>(array.address) + static_cast<uint64_t>(n) * array.type.bytes();
  };
  task.leaveUnwritten(addressOf(to, newPlace), Task::holesIn(addressOf(from, place), from.type.bytes()));
}

DenseView::DenseView(Task& task, std::string_view name, const Dense& matrix, Use use, int member,
                     const std::vector<bool>& rowsUsed)
    : shape(matrix) {
  Slices slices = slicesOf(shape.values, member);
  slices.dimensions = {along(shape.values, shape.columns, shape.columnStep())};
  std::vector<uint64_t> starts;
  if (std::find(rowsUsed.begin(), rowsUsed.end(), false) == rowsUsed.end()) {
    slices.dimensions.push_back(along(shape.values, shape.rows, shape.rowStep()));
  } else {
    for (size_t row = 0; row < rowsUsed.size(); ++row) {
      if (rowsUsed[row]) starts.push_back(row * static_cast<uint64_t>(shape.rowStep()));
    }
    if (starts.empty()) return;
    slices.starts = starts;
  }
  bytes = task.reach(name, slices, use);
}

static Values checkedOffsets(Task& task, std::string_view name, const Sparse& matrix, int member) {
  const int64_t count = matrix.count == 0 || linesOf(matrix) == 0 ? 0 : linesOf(matrix) + 1;
  const Values offsets(task, name, matrix.offsets, count, Use::Read, member);
  for (int64_t n = 0; n < count; ++n) {
    const int64_t offset = offsets.index(n);
    if (offset < matrix.base || offset - matrix.base > matrix.count) {
      throw WildIndex{{.what = fmt::format("is given an offset that leaves the entries of {}", name),
                       .note = fmt::format(
                           "Element {} of the offsets is {}. They count from {}{}.", n, offset, matrix.base,
                           matrix.count == Sparse::kAsOffsetsSay ? "" : fmt::format(", and nnz is {}", matrix.count)),
                       .hint = hintOnIndex(offset, matrix.base, matrix.count)}};
    }
    if (n > 0 && offset < offsets.index(n - 1)) {
      throw WildIndex{
          {.what = fmt::format("is given offsets of {} that fall", name),
           .note = fmt::format("Element {} of the offsets is {}, after {}.", n, offset, offsets.index(n - 1)),
           .hint = "an offset is the number of all earlier entries, so they are running sums of the counts"}};
    }
  }
  return offsets;
}

Pattern::Pattern(Task& task, std::string_view name, const Sparse& matrix, int member, Use ofIndices)
    : shape(matrix),
      used(shape.count),
      offsets(hasOffsets(shape) ? checkedOffsets(task, name, shape, member)
                                : Values(task, name, shape.offsets, shape.format == CUSPARSE_FORMAT_COO ? used : 0,
                                         ofIndices, member)),
      indices([&] {
        if (hasOffsets(shape)) used = offsets.bytes == nullptr ? 0 : offsets.index(linesOf(shape)) - shape.base;
        return Values(task, name, shape.indices, shape.indices.type.letter == 0 ? 0 : used, ofIndices, member);
      }()),
      name_(name),
      member_(member) {
  const auto complain = [&](const char* axis, int64_t n, int64_t index, int64_t size) {
    throw WildIndex{{.what = fmt::format("is given a {} index that leaves {}", axis, name),
                     .note = fmt::format("Element {} of the {} indices is {}. There are {} {}s, which count from {}.",
                                         n, axis, index + shape.base, size, axis, shape.base),
                     .hint = hintOnIndex(index + shape.base, shape.base, size - 1)}};
  };
  forEachIndex([&](int64_t row, int64_t column, int64_t n) {
    if (row < 0 || row >= shape.rows) complain("row", n, row, shape.rows);
    if (column < 0 || column >= shape.columns) complain("column", n, column, shape.columns);
  });
}

Values Pattern::values(Task& task, Use use) const {
  if (shape.sliceRows == 0 && shape.format != CUSPARSE_FORMAT_BLOCKED_ELL)
    return {task, name_, shape.values, used * shape.blockRows * shape.blockColumns, use, member_};
  std::vector<uint64_t> places;
  forEach([&](int64_t, int64_t, int64_t place) { places.push_back(static_cast<uint64_t>(place)); });
  return {task, name_, shape.values, places, use, member_};
}

void Pattern::requireSortedRows() const {
  for (int64_t n = 1; shape.format == CUSPARSE_FORMAT_COO && n < used; ++n) {
    if (offsets.index(n) >= offsets.index(n - 1)) continue;
    throw device::HostBug{.what = fmt::format("is given row indices of {} that fall", name_),
                          .note = fmt::format("Element {} is {}, after {}. A GPU gives a wrong result.", n,
                                              offsets.index(n), offsets.index(n - 1)),
                          .hint = "sort the entries first, with cusparseXcoosortByRow"};
  }
}

void Pattern::requireAllEntries() const {
  if (used == shape.count || shape.batch != 1 || shape.format != CUSPARSE_FORMAT_CSR) return;
  throw device::HostBug{
      .what = fmt::format("is given offsets of {} that end before its entries do", name_),
      .note = fmt::format(
          "Element {} of the offsets is {}. They count from {}, and nnz is {}. A GPU may give a wrong result.",
          linesOf(shape), used + shape.base, shape.base, shape.count),
      .hint = "give the number of entries as nnz, and not the room for them"};
}

Rows Rows::of(const Pattern& pattern, const Values* values, cusparseOperation_t operation) {
  const bool transposes = operation != CUSPARSE_OPERATION_NON_TRANSPOSE;
  Rows rows;
  // A counting sort. Each row's start moves to its end as it is filled, and so becomes the start of the next.
  rows.starts.resize(static_cast<size_t>(transposes ? pattern.shape.width() : pattern.shape.height()) + 2);
  int64_t* starts = rows.starts.data();
  pattern.forEach([&](int64_t row, int64_t column, int64_t) { ++starts[(transposes ? column : row) + 2]; });
  std::partial_sum(rows.starts.begin(), rows.starts.end(), starts);
  rows.entries.resize(static_cast<size_t>(rows.starts.back()));
  pattern.forEach([&](int64_t row, int64_t column, int64_t place) {
    if (transposes) std::swap(row, column);
    rows.entries.data()[starts[row + 1]++] = {column, values == nullptr ? 0 : conjugateFor(operation, (*values)[place]),
                                              place};
  });
  rows.starts.pop_back();
  return rows;
}

Rows Rows::read(Task& task, std::string_view name, const Sparse& matrix, cusparseOperation_t operation) {
  const Pattern pattern(task, name, matrix);
  const Values values = pattern.values(task, Use::Read);
  return of(pattern, &values, operation);
}

void Rows::sortEachRow() {
  for (int64_t row = 0; row < size(); ++row) {
    if (!std::ranges::is_sorted((*this)[row], {}, &Entry::column))
      std::ranges::stable_sort((*this)[row], {}, &Entry::column);
  }
}

void Rows::endRowOfSums() {
  const auto first = entries.begin() + starts.back();
  std::ranges::sort(first, entries.end(), {}, &Entry::column);
  auto end = first;
  for (auto next = first; next != entries.end(); ++next) {
    if (end != first && end[-1].column == next->column) {
      end[-1].value += next->value;
    } else {
      *end++ = *next;
    }
  }
  entries.erase(end, entries.end());
  endRow();
}

void Rows::writeOffsets(Task& task, std::string_view name, const Sparse& to) const {
  const Values offsets(task, name, to.offsets, hasOffsets(to) ? size() + 1 : starts.back(), Use::Written);
  for (int64_t row = 0; hasOffsets(to) && row <= size(); ++row) offsets.setIndex(row, starts.data()[row] + to.base);
  for (int64_t row = 0, n = 0; !hasOffsets(to) && row < size(); ++row) {
    for (; n < starts.data()[row + 1]; ++n) offsets.setIndex(n, row + to.base);
  }
}

void Rows::writeIndices(Task& task, std::string_view name, const Sparse& to) const {
  const Values indices(task, name, to.indices, starts.back(), Use::Written);
  for (int64_t n = 0; const Entry& entry : entries) indices.setIndex(n++, entry.column + to.base);
}

void Rows::writeValues(Task& task, std::string_view name, const Sparse& to, Number alpha, Number beta) const {
  const Values values(task, name, to.values, starts.back(), useFor(beta));
  for (int64_t n = 0; n < starts.back(); ++n) {
    const Number value = entries.data()[n].value;
    values.set(n, alpha == 1.0 && beta == 0.0 ? value : combine(alpha, value, beta, values[n]));
  }
}

void Rows::write(Task& task, std::string_view name, const Sparse& to) const {
  writeOffsets(task, name, to);
  writeIndices(task, name, to);
  writeValues(task, name, to);
}

}  // namespace cudaemu::cusparse
