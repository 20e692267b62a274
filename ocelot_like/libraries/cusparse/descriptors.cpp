// Making and changing descriptors.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "ocelot_like/libraries/cusparse/handles.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

Array valuesAt(const void* address, cudaDataType type) { return {const_cast<void*>(address), valueTypeOf(type)}; }

Array indicesAt(const void* address, cusparseIndexType_t type) {
  require(type == CUSPARSE_INDEX_32I || type == CUSPARSE_INDEX_64I,
          type == CUSPARSE_INDEX_16U ? cudaErrorNotSupported : cudaErrorInvalidValue,
          "indices must have 32 or 64 bits");
  return {const_cast<void*>(address), {type == CUSPARSE_INDEX_32I ? 'j' : 'l'}};
}

bool isByRows(cusparseOrder_t order) {
  require(order == CUSPARSE_ORDER_ROW || order == CUSPARSE_ORDER_COL);
  return order == CUSPARSE_ORDER_ROW;
}

Sparse sparseOf(cusparseFormat_t format, int64_t rows, int64_t columns, int64_t count, Array offsets, Array indices,
                Array values, cusparseIndexBase_t base) {
  requireSizes(rows, columns, count);
  if (static_cast<double>(count) > static_cast<double>(rows) * static_cast<double>(columns))
    refuse(fmt::format("is given {} entries, which {} rows and {} columns cannot hold", count, rows, columns));
  require(offsets.type != kInt || indices.type.letter != 'l', cudaErrorNotSupported,
          "32-bit offsets cannot have 64-bit indices");
  return {format, rows, columns, count, offsets, indices, values, baseOf(base)};
}

int64_t nonzerosOf(const Sparse& matrix) { return matrix.sliceRows != 0 ? matrix.nonzeros : matrix.count; }

Sparse& ofFormat(cusparseConstSpMatDescr_t handle, cusparseFormat_t format) {
  require(of(handle).format == format, cudaErrorInvalidValue, "the matrix has another format");
  return of(handle);
}

void setPointers(Sparse& matrix, void* offsets, void* indices, void* values) {
  matrix.offsets.address = offsets;
  matrix.indices.address = indices;
  matrix.values.address = values;
}

void setBatch(Sparse& matrix, int count, int64_t ofOffsets, int64_t ofIndices, int64_t ofValues) {
  require(count > 0 && std::min({ofOffsets, ofIndices, ofValues}) >= 0);
  matrix.batch = count;
  matrix.offsets.batchStride = ofOffsets;
  matrix.indices.batchStride = ofIndices;
  matrix.values.batchStride = ofValues;
}

void* attributeOf(cusparseConstSpMatDescr_t handle, cusparseSpMatAttribute_t attribute, const void* data, size_t size) {
  require(data != nullptr && size == sizeof(int) && static_cast<unsigned>(attribute) <= CUSPARSE_SPMAT_DIAG_TYPE);
  return attribute == CUSPARSE_SPMAT_FILL_MODE ? static_cast<void*>(&of(handle).fillMode) : &of(handle).diagonal;
}

// The parts of the getters.

template <class Void>
void tell(const Array& array, Void** address, cudaDataType* type) {
  setIfAsked(address, array.address);
  setIfAsked(type, *std::ranges::find(kValueTypes, array.type, valueTypeOf));
}

template <class Void>
void tell(const Array& array, Void** address, cusparseIndexType_t* type) {
  setIfAsked(address, array.address);
  setIfAsked(type, array.type == kInt ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I);
}

void tell(const Sparse& matrix, int64_t* rows, int64_t* columns, int64_t* count, cusparseIndexBase_t* base) {
  setIfAsked(rows, matrix.rows);
  setIfAsked(columns, matrix.columns);
  setIfAsked(count, nonzerosOf(matrix));
  setIfAsked(base, static_cast<cusparseIndexBase_t>(matrix.base));
}

}  // namespace

}  // namespace cudaemu::cusparse

// These have twins for descriptors that are constant.

#define COMPRESSED(Const, Void, Format, format)                                                                        \
  cusparseStatus_t cusparseCreate##Const##Format(cusparse##Const##SpMatDescr_t* matrix, int64_t rows, int64_t columns, \
                                                 int64_t count, Void* offsets, Void* indices, Void* values,            \
                                                 cusparseIndexType_t offsetType, cusparseIndexType_t indexType,        \
                                                 cusparseIndexBase_t base, cudaDataType type) {                        \
    return call([&] {                                                                                                  \
      create(matrix, sparseOf(format, rows, columns, count, indicesAt(offsets, offsetType),                            \
                              indicesAt(indices, indexType), valuesAt(values, type), base));                           \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparse##Const##Format##Get(cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, \
                                                int64_t* count, Void** offsets, Void** indices, Void** values,         \
                                                cusparseIndexType_t* offsetType, cusparseIndexType_t* indexType,       \
                                                cusparseIndexBase_t* base, cudaDataType* type) {                       \
    return call([&] {                                                                                                  \
      tell(ofFormat(matrix, format), rows, columns, count, base);                                                      \
      tell(of(matrix).offsets, offsets, offsetType);                                                                   \
      tell(of(matrix).indices, indices, indexType);                                                                    \
      tell(of(matrix).values, values, type);                                                                           \
    });                                                                                                                \
  }

#define OTHER_FORMATS(Const, Void)                                                                                     \
  cusparseStatus_t cusparseCreate##Const##Coo(                                                                         \
      cusparse##Const##SpMatDescr_t* matrix, int64_t rows, int64_t columns, int64_t count, Void* rowIndices,           \
      Void* indices, Void* values, cusparseIndexType_t indexType, cusparseIndexBase_t base, cudaDataType type) {       \
    return call([&] {                                                                                                  \
      create(matrix, sparseOf(CUSPARSE_FORMAT_COO, rows, columns, count, indicesAt(rowIndices, indexType),             \
                              indicesAt(indices, indexType), valuesAt(values, type), base));                           \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparse##Const##CooGet(                                                                            \
      cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* count, Void** rowIndices,        \
      Void** indices, Void** values, cusparseIndexType_t* indexType, cusparseIndexBase_t* base, cudaDataType* type) {  \
    return call([&] {                                                                                                  \
      tell(ofFormat(matrix, CUSPARSE_FORMAT_COO), rows, columns, count, base);                                         \
      tell(of(matrix).offsets, rowIndices, indexType);                                                                 \
      tell(of(matrix).indices, indices, indexType);                                                                    \
      tell(of(matrix).values, values, type);                                                                           \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparseCreate##Const##Bsr(                                                                         \
      cusparse##Const##SpMatDescr_t* matrix, int64_t rows, int64_t columns, int64_t count, int64_t blockRows,          \
      int64_t blockColumns, Void* offsets, Void* indices, Void* values, cusparseIndexType_t offsetType,                \
      cusparseIndexType_t indexType, cusparseIndexBase_t base, cudaDataType type, cusparseOrder_t order) {             \
    return call([&] {                                                                                                  \
      require(blockRows > 0 && blockColumns > 0);                                                                      \
      Sparse made = sparseOf(CUSPARSE_FORMAT_BSR, rows, columns, count, indicesAt(offsets, offsetType),                \
                             indicesAt(indices, indexType), valuesAt(values, type), base);                             \
      made.blockRows = blockRows;                                                                                      \
      made.blockColumns = blockColumns;                                                                                \
      made.blocksAreByRows = isByRows(order);                                                                          \
      create(matrix, made);                                                                                            \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparseCreate##Const##BlockedEll(                                                                  \
      cusparse##Const##SpMatDescr_t* matrix, int64_t rows, int64_t columns, int64_t size, int64_t kept, Void* indices, \
      Void* values, cusparseIndexType_t indexType, cusparseIndexBase_t base, cudaDataType type) {                      \
    return call([&] {                                                                                                  \
      require(size > 0 && rows % size == 0 && columns % size == 0 && kept % size == 0, cudaErrorInvalidValue,          \
              "the sizes must be multiples of a block's");                                                             \
      Sparse made = sparseOf(CUSPARSE_FORMAT_BLOCKED_ELL, rows / size, columns / size, rows / size * (kept / size),    \
                             {}, indicesAt(indices, indexType), valuesAt(values, type), base);                         \
      made.blockRows = made.blockColumns = size;                                                                       \
      create(matrix, made);                                                                                            \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparse##Const##BlockedEllGet(                                                                     \
      cusparse##Const##SpMatDescr_t matrix, int64_t* rows, int64_t* columns, int64_t* size, int64_t* kept,             \
      Void** indices, Void** values, cusparseIndexType_t* indexType, cusparseIndexBase_t* base, cudaDataType* type) {  \
    return call([&] {                                                                                                  \
      const Sparse& ell = ofFormat(matrix, CUSPARSE_FORMAT_BLOCKED_ELL);                                               \
      setIfAsked(rows, ell.height());                                                                                  \
      setIfAsked(columns, ell.width());                                                                                \
      setIfAsked(size, ell.blockRows);                                                                                 \
      setIfAsked(kept, ell.count / std::max<int64_t>(ell.rows, 1) * ell.blockRows);                                    \
      tell(ell, nullptr, nullptr, nullptr, base);                                                                      \
      tell(ell.indices, indices, indexType);                                                                           \
      tell(ell.values, values, type);                                                                                  \
    });                                                                                                                \
  }                                                                                                                    \
  cusparseStatus_t cusparseCreate##Const##SlicedEll(                                                                   \
      cusparse##Const##SpMatDescr_t* matrix, int64_t rows, int64_t columns, int64_t count, int64_t padded,             \
      int64_t sliceRows, Void* offsets, Void* indices, Void* values, cusparseIndexType_t offsetType,                   \
      cusparseIndexType_t indexType, cusparseIndexBase_t base, cudaDataType type) {                                    \
    return call([&] {                                                                                                  \
      require(sliceRows > 0 && padded >= count);                                                                       \
      Sparse made = sparseOf(CUSPARSE_FORMAT_SLICED_ELLPACK, rows, columns, count, indicesAt(offsets, offsetType),     \
                             indicesAt(indices, indexType), valuesAt(values, type), base);                             \
      made.nonzeros = std::exchange(made.count, padded);                                                               \
      made.sliceRows = sliceRows;                                                                                      \
      create(matrix, made);                                                                                            \
    });                                                                                                                \
  }

#define VECTORS_AND_DENSE(Const, Void)                                                                                \
  cusparseStatus_t cusparseCreate##Const##SpVec(cusparse##Const##SpVecDescr_t* vector, int64_t size, int64_t count,   \
                                                Void* indices, Void* values, cusparseIndexType_t indexType,           \
                                                cusparseIndexBase_t base, cudaDataType type) {                        \
    return call([&] {                                                                                                 \
      create(vector, sparseOf(CUSPARSE_FORMAT_COO, size, 1, count, indicesAt(indices, indexType), kNoIndices,         \
                              valuesAt(values, type), base));                                                         \
    });                                                                                                               \
  }                                                                                                                   \
  cusparseStatus_t cusparse##Const##SpVecGet(cusparse##Const##SpVecDescr_t vector, int64_t* size, int64_t* count,     \
                                             Void** indices, Void** values, cusparseIndexType_t* indexType,           \
                                             cusparseIndexBase_t* base, cudaDataType* type) {                         \
    return call([&] {                                                                                                 \
      tell(of(vector), size, nullptr, count, base);                                                                   \
      tell(of(vector).offsets, indices, indexType);                                                                   \
      tell(of(vector).values, values, type);                                                                          \
    });                                                                                                               \
  }                                                                                                                   \
  cusparseStatus_t cusparseCreate##Const##DnVec(cusparse##Const##DnVecDescr_t* vector, int64_t size, Void* values,    \
                                                cudaDataType type) {                                                  \
    return call([&] { create(vector, denseOf(valuesAt(values, type), size, 1, size)); });                             \
  }                                                                                                                   \
  cusparseStatus_t cusparse##Const##DnVecGet(cusparse##Const##DnVecDescr_t vector, int64_t* size, Void** values,      \
                                             cudaDataType* type) {                                                    \
    return call([&] {                                                                                                 \
      setIfAsked(size, of(vector).rows);                                                                              \
      tell(of(vector).values, values, type);                                                                          \
    });                                                                                                               \
  }                                                                                                                   \
  cusparseStatus_t cusparseCreate##Const##DnMat(cusparse##Const##DnMatDescr_t* matrix, int64_t rows, int64_t columns, \
                                                int64_t leading, Void* values, cudaDataType type,                     \
                                                cusparseOrder_t order) {                                              \
    return call([&] { create(matrix, denseOf(valuesAt(values, type), rows, columns, leading, isByRows(order))); });   \
  }                                                                                                                   \
  cusparseStatus_t cusparse##Const##DnMatGet(cusparse##Const##DnMatDescr_t matrix, int64_t* rows, int64_t* columns,   \
                                             int64_t* leading, Void** values, cudaDataType* type,                     \
                                             cusparseOrder_t* order) {                                                \
    return call([&] {                                                                                                 \
      setIfAsked(rows, of(matrix).rows);                                                                              \
      setIfAsked(columns, of(matrix).columns);                                                                        \
      setIfAsked(leading, of(matrix).leading);                                                                        \
      setIfAsked(order, of(matrix).isByRows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);                               \
      tell(of(matrix).values, values, type);                                                                          \
    });                                                                                                               \
  }

#define TWINS(Const, Void)                          \
  COMPRESSED(Const, Void, Csr, CUSPARSE_FORMAT_CSR) \
  COMPRESSED(Const, Void, Csc, CUSPARSE_FORMAT_CSC) \
  OTHER_FORMATS(Const, Void)                        \
  VECTORS_AND_DENSE(Const, Void)
TWINS(, void)
TWINS(Const, const void)

#define DESCRIPTOR(Kind, Value)                                                                               \
  cusparseStatus_t cusparseDestroy##Kind(cusparseConst##Kind##Descr_t handle) {                               \
    return call([&] { destroy<Value>(handle); });                                                             \
  }                                                                                                           \
  cusparseStatus_t cusparse##Kind##GetValues(cusparse##Kind##Descr_t handle, void** values) {                 \
    return call([&] { at(values) = of(handle).values.address; });                                             \
  }                                                                                                           \
  cusparseStatus_t cusparseConst##Kind##GetValues(cusparseConst##Kind##Descr_t handle, const void** values) { \
    return call([&] { at(values) = of(handle).values.address; });                                             \
  }                                                                                                           \
  cusparseStatus_t cusparse##Kind##SetValues(cusparse##Kind##Descr_t handle, void* values) {                  \
    return call([&] { of(handle).values.address = values; });                                                 \
  }
DESCRIPTOR(SpVec, Sparse)
DESCRIPTOR(SpMat, Sparse)
DESCRIPTOR(DnVec, Dense)
DESCRIPTOR(DnMat, Dense)

cusparseStatus_t cusparseSpVecGetIndexBase(cusparseConstSpVecDescr_t vector, cusparseIndexBase_t* base) {
  return call([&] { tell(of(vector), nullptr, nullptr, nullptr, &at(base)); });
}

cusparseStatus_t cusparseSpMatGetIndexBase(cusparseConstSpMatDescr_t matrix, cusparseIndexBase_t* base) {
  return call([&] { tell(of(matrix), nullptr, nullptr, nullptr, &at(base)); });
}

cusparseStatus_t cusparseSpMatGetSize(cusparseConstSpMatDescr_t matrix, int64_t* rows, int64_t* columns,
                                      int64_t* count) {
  return call([&] {
    setIfAsked(rows, of(matrix).height());
    setIfAsked(columns, of(matrix).width());
    setIfAsked(count, nonzerosOf(of(matrix)) * of(matrix).blockRows * of(matrix).blockColumns);
  });
}

cusparseStatus_t cusparseSpMatGetFormat(cusparseConstSpMatDescr_t matrix, cusparseFormat_t* format) {
  return call([&] { at(format) = of(matrix).format; });
}

cusparseStatus_t cusparseSpMatGetAttribute(cusparseConstSpMatDescr_t matrix, cusparseSpMatAttribute_t attribute,
                                           void* data, size_t size) {
  return call([&] { std::memcpy(data, attributeOf(matrix, attribute, data, size), size); });
}

cusparseStatus_t cusparseSpMatSetAttribute(cusparseSpMatDescr_t matrix, cusparseSpMatAttribute_t attribute, void* data,
                                           size_t size) {
  return call([&] { std::memcpy(attributeOf(matrix, attribute, data, size), data, size); });
}

cusparseStatus_t cusparseCsrSetPointers(cusparseSpMatDescr_t matrix, void* offsets, void* indices, void* values) {
  return call([&] { setPointers(ofFormat(matrix, CUSPARSE_FORMAT_CSR), offsets, indices, values); });
}

cusparseStatus_t cusparseCscSetPointers(cusparseSpMatDescr_t matrix, void* offsets, void* indices, void* values) {
  return call([&] { setPointers(ofFormat(matrix, CUSPARSE_FORMAT_CSC), offsets, indices, values); });
}

cusparseStatus_t cusparseCooSetPointers(cusparseSpMatDescr_t matrix, void* rows, void* columns, void* values) {
  return call([&] { setPointers(ofFormat(matrix, CUSPARSE_FORMAT_COO), rows, columns, values); });
}

cusparseStatus_t cusparseSpMatGetStridedBatch(cusparseConstSpMatDescr_t matrix, int* count) {
  return call([&] { at(count) = of(matrix).batch; });
}

cusparseStatus_t cusparseCooSetStridedBatch(cusparseSpMatDescr_t matrix, int count, int64_t stride) {
  return call([&] { setBatch(of(matrix), count, stride, stride, stride); });
}

cusparseStatus_t cusparseCsrSetStridedBatch(cusparseSpMatDescr_t matrix, int count, int64_t ofOffsets,
                                            int64_t ofEntries) {
  return call([&] { setBatch(of(matrix), count, ofOffsets, ofEntries, ofEntries); });
}

cusparseStatus_t cusparseBsrSetStridedBatch(cusparseSpMatDescr_t matrix, int count, int64_t ofOffsets,
                                            int64_t ofIndices, int64_t ofValues) {
  return call([&] { setBatch(of(matrix), count, ofOffsets, ofIndices, ofValues); });
}

cusparseStatus_t cusparseDnMatSetStridedBatch(cusparseDnMatDescr_t matrix, int count, int64_t stride) {
  return call([&] {
    require(count > 0 && stride >= 0);
    of(matrix).batch = count;
    of(matrix).values.batchStride = stride;
  });
}

cusparseStatus_t cusparseDnMatGetStridedBatch(cusparseConstDnMatDescr_t matrix, int* count, int64_t* stride) {
  return call([&] {
    at(count) = of(matrix).batch;
    at(stride) = of(matrix).values.batchStride;
  });
}
