#pragma once

#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/instructions/tensor_core.h"

// How undefined bits pass through the matrix instructions.

namespace cudaemu::emulator {

/// By register. It is empty if all is defined.
using UndefinedFragment = std::vector<UndefinedLanes>;

UndefinedFragment undefinedIn(const Warp& warp, std::span<const ptx::Operand> registers);
/// Of four 8 x 8 matrices, of which each lane has read one row.
UndefinedFragment undefinedInRows(std::span<const Gap> gaps, bool transposes);
UndefinedLanes transposed(const UndefinedLanes& matrix);

struct FollowedFactor {
  TensorCore::Inputs values;  ///< Only those of integers are read.
  std::span<const UndefinedLanes> undefined;
};

/// An element of a product is undefined only if its own row of A, column of B or accumulator is.
struct FollowedProduct {
  const Multiplication& how;
  FollowedFactor a;
  FollowedFactor b;
  std::span<const ptx::Operand> c;  ///< Empty if nothing is added.
  std::span<const ptx::Operand> d;
  const Register* metadata;
  const ptx::Operand* metadataOperand;
  unsigned selector;

  /// Call it before the results are written.
  void follow(Warp& warp) const;
};

}  // namespace cudaemu::emulator
