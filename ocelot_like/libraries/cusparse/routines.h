#pragma once

#include <optional>

#include "ocelot_like/libraries/cusparse/handles.h"

// The computations, whatever the formats, the types and the entry point. Each checks its sizes, and queues a task.

namespace cudaemu::cusparse {

using Operation = cusparseOperation_t;

// products.cpp

/// c = alpha a b + beta c, where each factor first undergoes its operation.
struct Product {
  /// Fails unless the sizes fit.
  const Product& checked() const;
  void queue(const SparseHandle& handle, void* workspace) const;

  Scalar alpha;
  Operation ofA;
  Sparse a;
  Operation ofB;
  Dense b;
  Scalar beta;
  Dense c;
  bool isOfVectors = false;
};

/// Of the values, whose arithmetic is asked for in `compute`.
void requireTypes(Element a, Element b, Element result, cudaDataType compute);
Operation checked(Operation operation);
/// For the generic routines, to which a real matrix has no conjugate transpose.
Operation checked(Operation operation, Element type);

// sparse_results.cpp

/// c = alpha a + beta b
void addMatrices(const SparseHandle& handle, Scalar alpha, const Sparse& a, Scalar beta, const Sparse& b,
                 const Sparse& c, void* workspace);

// solves.cpp

/// x = alpha a⁻¹ b, for the triangle that the matrix names.
struct TriangularSystem {
  Operation ofA;
  Sparse a;
  Scalar alpha;
  Operation ofB;
  Dense b, x;
};

/// What the older solvers and factorisations keep between their calls.
struct PivotInfo {
  bool isAnalysed = false;
  int zeroAt = -1;                                   ///< Tasks use it, in stream order.
  std::optional<std::pair<Scalar, Scalar>> boost{};  ///< A tolerance, and what replaces a pivot that is within it.
};
using SharedPivotInfo = std::shared_ptr<PivotInfo>;

void findMissingPivot(const SparseHandle& handle, const Sparse& a, const void* info, void* workspace);
void solveBlocks(const SparseHandle& handle, const TriangularSystem& problem, const void* info, void* workspace);
void factorIncompletely(const SparseHandle& handle, const Sparse& a, bool isCholesky, const void* info,
                        void* workspace);

/// Each column of `x` becomes the solution of its system. The columns of a diagonal may all be the same.
void solveTridiagonal(const SparseHandle& handle, const std::array<Dense, 3>& diagonals, const Dense& x,
                      void* workspace);

// conversions.cpp

void countNonzeros(const SparseHandle& handle, const Dense& a, int* perRow, int* total);
/// Keeps the entries whose magnitude is above the tolerance.
void countAbove(const SparseHandle& handle, const Sparse& a, double tolerance, int* perRow, int* total);
void keepAbove(const SparseHandle& handle, const Sparse& a, double tolerance, const Sparse& c);
void expandBlocks(const SparseHandle& handle, const Sparse& a, const Sparse& c);
void gatherBlocks(const SparseHandle& handle, const Sparse& a, const Sparse& c);

}  // namespace cudaemu::cusparse
