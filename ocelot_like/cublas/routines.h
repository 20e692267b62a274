#pragma once

#include "ocelot_like/cublas/call.h"

namespace cudaemu::cublas {

/// Routines with the same parameters and shapes, whatever their types.
struct Family {
  std::string_view name;
  void (*describe)(Call&);
  std::string_view signature;
};

std::span<const Family> blasFamilies();
std::span<const Family> extensionFamilies();

/// Sets the types of a product's scalars and arithmetic, by its `cublasComputeType_t` and its arrays A, B and C.
/// Fails if cuBLAS has no such product.
void chooseArithmetic(Call& c, int computeType);

/// A matrix that is `rows` by `columns` after the operation of that name.
inline Argument& operated(Call& c, std::string_view name, std::string_view operation, int rows, int columns) {
  return c[operation] == 0 ? c.matrix(name, rows, columns) : c.matrix(name, columns, rows);
}

/// The triangle that `uplo` names, less its diagonal if `diag` says that it is all ones.
Argument::Part triangleOf(const Call& c);

}  // namespace cudaemu::cublas
