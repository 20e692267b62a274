// A sparse vector with a dense one. Of the dense one, only the elements that the indices name are touched.

#include "ocelot_like/libraries/cusparse/routines.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

struct VectorPair {
  VectorPair(cusparseConstSpVecDescr_t sparse, cusparseConstDnVecDescr_t dense) : x(of(sparse)), y(of(dense)) {
    requireEqual(x.rows, y.rows, "the sizes of vecX and vecY");
    require(x.values.type == y.values.type, cudaErrorNotSupported, "the two vectors must have one type");
  }

  /// `change` is given each value of x with its element of y, and may alter those that are written.
  void forEach(Task& task, Use ofX, Use ofY, const std::function<void(Number&, Number&)>& change) const {
    const Pattern pattern(task, "vecX", x);
    std::vector<uint64_t> places;
    pattern.forEach([&](int64_t row, int64_t, int64_t) { places.push_back(static_cast<uint64_t>(row)); });
    const Values sparse = pattern.values(task, ofX);
    const Values dense(task, "vecY", y.values, places, ofY);
    pattern.forEach([&](int64_t row, int64_t, int64_t n) {
      Number one = sparse[n];
      Number other = dense[row];
      change(one, other);
      if (writes(ofX)) sparse.set(n, one);
      if (writes(ofY)) dense.set(row, other);
      if (ofX == Use::Moved) carryHoles(task, y.values, row, x.values, n);
      if (ofY == Use::Moved) carryHoles(task, x.values, n, y.values, row);
    });
  }

  /// Half precision has its scalars in single.
  Scalar scalar(cusparseHandle_t handle, const char* name, const void* address) const {
    return of(handle).scalar(name, {const_cast<void*>(address), y.values.type.widenedWith({'s'})});
  }

  Sparse x;
  Dense y;
};

}  // namespace
}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseGather(cusparseHandle_t handle, cusparseConstDnVecDescr_t y, cusparseSpVecDescr_t x) {
  return call([&] {
    of(handle).run(nullptr, [pair = VectorPair(x, y)](Task& task) {
      pair.forEach(task, Use::Written, Use::Moved, [](Number& sparse, Number dense) { sparse = dense; });
    });
  });
}

cusparseStatus_t cusparseScatter(cusparseHandle_t handle, cusparseConstSpVecDescr_t x, cusparseDnVecDescr_t y) {
  return call([&] {
    of(handle).run(nullptr, [pair = VectorPair(x, y)](Task& task) {
      pair.forEach(task, Use::Moved, Use::Written, [](Number sparse, Number& dense) { dense = sparse; });
    });
  });
}

cusparseStatus_t cusparseAxpby(cusparseHandle_t handle, const void* alpha, cusparseConstSpVecDescr_t x,
                               const void* beta, cusparseDnVecDescr_t y) {
  return call([&] {
    const VectorPair pair(x, y);
    of(handle).run(nullptr, [pair, ofX = pair.scalar(handle, "alpha", alpha),
                             ofY = pair.scalar(handle, "beta", beta)](Task& task) {
      const Number added = ofX(task);
      const Number kept = ofY(task);
      const int64_t scaled = kept == 1.0 ? 0 : pair.y.rows;
      const Values all(task, "vecY", pair.y.values, scaled, useFor(kept));
      for (int64_t n = 0; n < scaled; ++n) all.set(n, combine(0, 0, kept, all[n]));
      pair.forEach(task, Use::Read, useFor(kept), [&](Number sparse, Number& dense) { dense += times(added, sparse); });
    });
  });
}

cusparseStatus_t cusparseRot(cusparseHandle_t handle, const void* cosine, const void* sine, cusparseSpVecDescr_t x,
                             cusparseDnVecDescr_t y) {
  return call([&] {
    const VectorPair pair(x, y);
    of(handle).run(nullptr, [pair, first = pair.scalar(handle, "c_coeff", cosine),
                             second = pair.scalar(handle, "s_coeff", sine)](Task& task) {
      pair.forEach(task, Use::Updated, Use::Updated,
                   [c = first(task), s = second(task)](Number& sparse, Number& dense) {
                     std::tie(sparse, dense) = std::pair(c * sparse + s * dense, c * dense - s * sparse);
                   });
    });
  });
}

cusparseStatus_t cusparseSpVV(cusparseHandle_t handle, cusparseOperation_t ofX, cusparseConstSpVecDescr_t x,
                              cusparseConstDnVecDescr_t y, void* result, cudaDataType type, void* workspace) {
  return call([&] {
    of(handle).runFor(
        {result, valueTypeOf(type)}, workspace, [ofX = checked(ofX), pair = VectorPair(x, y)](Task& task) {
          Number sum;
          pair.forEach(task, Use::Read, Use::Read,
                       [&](Number sparse, Number dense) { sum += times(conjugateFor(ofX, sparse), dense); });
          return sum;
        });
  });
}
