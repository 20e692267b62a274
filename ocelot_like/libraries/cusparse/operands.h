#pragma once

#include <array>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/libraries/common/element.h"
#include "ocelot_like/libraries/common/task.h"

// NVIDIA's declarations give each entry point its C linkage, and here its visibility too.
#define DISABLE_CUSPARSE_DEPRECATED
#pragma GCC visibility push(default)
#include <cusparse.h>
#pragma GCC visibility pop

// What the program says of its arrays: in a descriptor, or in the parameters of an older routine.

namespace cudaemu::cusparse {

using namespace libraries;

inline constexpr Element kInt{'j'};

struct Array {
  void* address = nullptr;
  Element type{};
  int64_t batchStride = 0;
};

/// In place of the column indices, for a matrix whose entries are all in column 0.
inline constexpr Array kNoIndices{nullptr, {0}};

/// A vector is a matrix of one column.
struct Dense {
  Dense transposed() const { return {values, columns, rows, leading, !isByRows, batch}; }
  Dense after(cusparseOperation_t operation) const {
    return operation == CUSPARSE_OPERATION_NON_TRANSPOSE ? *this : transposed();
  }
  int64_t rowStep() const { return isByRows ? leading : 1; }
  int64_t columnStep() const { return isByRows ? 1 : leading; }

  Array values;
  int64_t rows = 0;
  int64_t columns = 1;
  int64_t leading = 0;
  bool isByRows = false;
  int batch = 1;
};

/// A sparse vector is a COO matrix of one column.
struct Sparse {
  static constexpr int64_t kAsOffsetsSay = INT64_MAX;

  int64_t height() const { return rows * blockRows; }
  int64_t width() const { return columns * blockColumns; }
  /// Among the values, of the entry in row i and column j of a block.
  int64_t placeInBlock(int64_t block, int64_t i, int64_t j) const;

  cusparseFormat_t format = CUSPARSE_FORMAT_CSR;
  int64_t rows = 0, columns = 0, count = 0;  ///< Of blocks, if it has them. The count includes ELL's padding.
  Array offsets{};                           ///< For COO, the row of each entry.
  Array indices{};
  Array values{};
  int base = 0;
  int64_t blockRows = 1, blockColumns = 1;
  bool blocksAreByRows = true;
  int64_t sliceRows = 0;
  int64_t nonzeros = 0;  ///< Of sliced ELL.
  int batch = 1;
  cusparseFillMode_t fillMode = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
};

/// What a handle of that type stands for.
template <class Value>
struct Holder : device::Object {
  explicit Holder(Value held) : value(std::move(held)) {}
  Value value;
};

template <class Value>
Value& held(const void* handle) {
  const auto holder = device::tryFind<Holder<Value>>(handle);
  device::require(holder != nullptr, cudaErrorInvalidValue, "a handle or descriptor is null, stale or of another kind");
  return holder->value;
}

template <class Handle, class Value>
void create(Handle* handle, Value value) {
  device::require(handle != nullptr);
  *handle = std::make_shared<Holder<Value>>(std::move(value))->publish();
}

template <class Value>
void destroy(const void* handle) {
  if (handle != nullptr) device::find<Holder<Value>>(handle, cudaErrorInvalidValue)->retire();
}

inline Sparse& of(cusparseConstSpMatDescr_t matrix) { return held<Sparse>(matrix); }
inline Sparse& of(cusparseConstSpVecDescr_t vector) { return held<Sparse>(vector); }
inline Dense& of(cusparseConstDnMatDescr_t matrix) { return held<Dense>(matrix); }
inline Dense& of(cusparseConstDnVecDescr_t vector) { return held<Dense>(vector); }

/// A `cusparseMatDescr_t`.
struct MatrixTraits {
  cusparseMatrixType_t type = CUSPARSE_MATRIX_TYPE_GENERAL;
  cusparseFillMode_t fillMode = CUSPARSE_FILL_MODE_LOWER;
  cusparseDiagType_t diagonal = CUSPARSE_DIAG_TYPE_NON_UNIT;
  cusparseIndexBase_t base = CUSPARSE_INDEX_BASE_ZERO;
};

inline constexpr std::array kValueTypes{CUDA_R_32F,  CUDA_R_64F, CUDA_C_32F,  CUDA_C_64F, CUDA_R_16F,
                                        CUDA_R_16BF, CUDA_C_16F, CUDA_C_16BF, CUDA_R_8I,  CUDA_R_32I};

Element valueTypeOf(cudaDataType type);
int baseOf(cusparseIndexBase_t base);

inline Array arrayOf(const int* address) { return {const_cast<int*>(address), kInt}; }
inline Array arrayOf(const float* address) { return {const_cast<float*>(address), {'s'}}; }
inline Array arrayOf(const double* address) { return {const_cast<double*>(address), {'d'}}; }
inline Array arrayOf(const cuComplex* address) { return {const_cast<cuComplex*>(address), {'c'}}; }
inline Array arrayOf(const cuDoubleComplex* address) { return {const_cast<cuDoubleComplex*>(address), {'z'}}; }

// These fail for sizes that cannot be.
void requireSizes(int64_t rows, int64_t columns, int64_t count);
Dense denseOf(Array values, int64_t rows, int64_t columns, int64_t leading, bool isByRows = false);
Sparse csrOf(int64_t rows, int64_t columns, int64_t count, Array values, const int* offsets, const int* indices,
             int base);
Sparse csrOf(int64_t rows, int64_t columns, int64_t count, cusparseMatDescr_t traits, Array values, const int* offsets,
             const int* indices);
Sparse withBlocks(Sparse matrix, int size, cusparseDirection_t direction);

/// Makes a finding, and fails.
[[noreturn]] void refuse(std::string what, std::string hint = {});
/// Refuses two sizes that differ. `what` names both, as in "the columns of matA and the size of vecX".
void requireEqual(int64_t one, int64_t other, std::string_view what);

}  // namespace cudaemu::cusparse
