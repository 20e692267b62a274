#include "ocelot_like/libraries/cusparse/operands.h"

#include <fmt/core.h>

#include <algorithm>

#include "ocelot_like/libraries/cusparse/handles.h"

namespace cudaemu::cusparse {

using namespace device;

void refuse(std::string what, std::string hint) {
  reportMisuse({.what = std::move(what), .hint = std::move(hint)});
  fail(cudaErrorInvalidValue);
}

void requireEqual(int64_t one, int64_t other, std::string_view what) {
  if (one != other) refuse(fmt::format("is given {} and {} as {}, which must be equal", one, other, what));
}

Element valueTypeOf(cudaDataType type) {
  require(std::ranges::count(kValueTypes, type) != 0, cudaErrorNotSupported, "cuSPARSE has no such type");
  return type == CUDA_C_16F ? Element{'H'} : type == CUDA_C_16BF ? Element{'B'} : Element::of(type);
}

int baseOf(cusparseIndexBase_t base) {
  require(static_cast<unsigned>(base) <= CUSPARSE_INDEX_BASE_ONE, cudaErrorInvalidValue,
          "indices must count from 0 or 1");
  return base;
}

int64_t Sparse::placeInBlock(int64_t block, int64_t i, int64_t j) const {
  if (format != CUSPARSE_FORMAT_BLOCKED_ELL)
    return block * blockRows * blockColumns + (blocksAreByRows ? i * blockColumns + j : j * blockRows + i);
  const int64_t across = count / rows;  // The values are one dense matrix, by rows.
  return ((block / across * blockRows + i) * across + block % across) * blockColumns + j;
}

void requireSizes(int64_t rows, int64_t columns, int64_t count) {
  if (rows < 0 || columns < 0 || count < 0)
    refuse(fmt::format("is given {} rows, {} columns and {} entries", rows, columns, count));
}

Dense denseOf(Array values, int64_t rows, int64_t columns, int64_t leading, bool isByRows) {
  if (rows < 0 || columns < 0) refuse(fmt::format("is given {} rows and {} columns", rows, columns));
  if (const int64_t least = isByRows ? columns : rows; leading < least)
    refuse(fmt::format("is given {} as the leading dimension of a matrix with {} {}", leading, least,
                       isByRows ? "columns" : "rows"));
  return {values, rows, columns, leading, isByRows};
}

Sparse csrOf(int64_t rows, int64_t columns, int64_t count, Array values, const int* offsets, const int* indices,
             int base) {
  requireSizes(rows, columns, count);
  return {CUSPARSE_FORMAT_CSR, rows, columns, count, arrayOf(offsets), arrayOf(indices), values, base};
}

Sparse csrOf(int64_t rows, int64_t columns, int64_t count, cusparseMatDescr_t traits, Array values, const int* offsets,
             const int* indices) {
  const MatrixTraits& given = held<MatrixTraits>(traits);
  require(given.type == CUSPARSE_MATRIX_TYPE_GENERAL, kWrongMatrixType,
          "the matrix type must be CUSPARSE_MATRIX_TYPE_GENERAL");
  Sparse matrix = csrOf(rows, columns, count, values, offsets, indices, given.base);
  matrix.fillMode = given.fillMode;
  matrix.diagonal = given.diagonal;
  return matrix;
}

Sparse withBlocks(Sparse matrix, int size, cusparseDirection_t direction) {
  require(size >= 1 && static_cast<unsigned>(direction) <= CUSPARSE_DIRECTION_COLUMN);
  matrix.format = CUSPARSE_FORMAT_BSR;
  matrix.blockRows = matrix.blockColumns = size;
  matrix.blocksAreByRows = direction == CUSPARSE_DIRECTION_ROW;
  return matrix;
}

}  // namespace cudaemu::cusparse
