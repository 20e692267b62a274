#pragma once

#include "ocelot_like/libraries/cublas/handles.h"

// The types, layouts and alignments for which cuBLAS has kernels on Hopper and Blackwell. Each function fails as cuBLAS
// would.

namespace cudaemu::cublas {

/// For the routines that are told their types, apart from general products. It lets all others pass.
void requireSupportedTypes(const Call& c);

/// Sets the type of a product's scalars, by its compute type and its arrays A, B and C.
void chooseArithmetic(Call& c);
/// Likewise, once the arrays have their shapes.
void requireSupportedGemm(Call& c);

/// What matters of a product of cuBLASLt, beside its call.
struct MatmulTraits {
  int computeType;
  bool isATransposed;  ///< If it is taken as stored by columns.
  bool isBTransposed;
  bool isDByRows;
  int64_t epilogue;
  std::optional<Element> biasType;  ///< If the program names one.
  int64_t scaleMode;                ///< Of A and B.
  bool hasScalesForD;               ///< By blocks.
};

void requireSupportedMatmul(const Call& c, const MatmulTraits& traits);
/// The only type that its bias may have.
Element biasTypeOf(const Call& c);

}  // namespace cudaemu::cublas
