#pragma once

#include <string>

#include "emulator/instructions/tcgen05/dots.h"
#include "emulator/instructions/tcgen05/shared_operand.h"

namespace cudaemu::emulator {

/// What the text of a `tcgen05.mma` says.
struct ProductKind {
  enum class Kind : uint8_t { Tf32, F16, F8f6f4, I8, Mxf8f6f4, Mxf4, Mxf4nvf4 };

  bool isScaled() const { return kind >= Kind::Mxf8f6f4; }
  bool packsPairs() const { return kind >= Kind::Mxf4; }

  Kind kind{};
  bool isPair = false;
  bool isSparse = false;
  bool isWeightStationary = false;
  unsigned scales = 0;  ///< For each row of A and each column of B.
};

/// That, with what its instruction descriptor says (PTX ISA 9.7.16.4.2).
///
/// Each of a block's lanes of tensor memory computes one row of D, or none. With fewer rows than lanes, either half of
/// the lanes are idle, or the lanes form *parts*, each of which takes its own columns (PTX ISA 9.7.16.10.5).
struct ProductForm : ProductKind {
  struct Side {
    ptx::Type type{};
    bool isNegated = false;
    bool isTransposed = false;
    unsigned firstScale = 0;  ///< A byte of a cell.
  };

  ProductForm(const ProductKind& text, uint32_t descriptor);

  /// Empty if a GPU takes it.
  std::string whyInvalid() const;
  Packing packingOf(const Side& side) const;

  /// Of one block.
  unsigned rows() const { return isPair ? m / 2 : m; }
  bool usesHalfTheLanes() const { return rows() == 64 && !isWeightStationary && (!isPair || isSparse); }
  unsigned parts() const { return usesHalfTheLanes() ? 1 : TensorMemory::kLanes / rows(); }
  unsigned rowOf(unsigned lane) const { return usesHalfTheLanes() ? lane / 32 * 16 + lane % 16 : lane % rows(); }
  /// How many elements of a row of A are stored.
  unsigned storedDepth() const { return isSparse ? rule.depth / 2 : rule.depth; }

  Side a;
  Side b;
  ptx::Type scaleType = ptx::Type::UE8M0;
  DotRule rule;
  unsigned m;
  unsigned n;
  unsigned selector;
  bool saysSparse;
  bool saysDepthOf96;

 private:
  bool hasValidShape() const;
};

}  // namespace cudaemu::emulator
