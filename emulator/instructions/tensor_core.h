#pragma once

#include "emulator/instructions/floats.h"

// One warp's multiply-accumulate of a 16 x K matrix A by a K x 8 matrix B, in the registers of `mma` (PTX
// ISA 9.7.14.5). `wmma` and `wgmma` are made of these.
//
// Lane 4g + t holds, in A's register 2j + h, the tth word of row g + 8h in the jth block of K. In B's register j it
// holds that word of column g. Its accumulator 2h + c is row g + 8h and column 2t + c; in f16, the two c share a
// register.

namespace cudaemu::emulator {

struct Multiplication {
  ptx::Type a;
  ptx::Type b;
  ptx::Type c;
  ptx::Type d;
  unsigned halves = 2;  ///< Of the rows: the shapes with M = 8 have one.
  unsigned blocks = 0;  ///< Of K, when A is dense.
  bool saturates = false;
  bool xors = false;  ///< Else single bits are multiplied.
  bool isWarpgroup = false;
  bool negates = false;

  unsigned accumulators(ptx::Type type) const { return type == ptx::Type::F16 ? halves : 2 * halves; }
  bool operator==(const Multiplication&) const = default;
};

/// Takes `.satfinite`, `.and.popc` or `.xor.popc`, and checks the types.
Multiplication takeMultiplication(Decoder& decoder, ptx::Type a, ptx::Type b, ptx::Type c, ptx::Type d, unsigned k);

struct MatrixShape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
};

/// Takes `.m16n8k16` or the like.
MatrixShape takeShape(Decoder& decoder);

using Register = PerLane<uint32_t>;
inline constexpr Register kZeros{};

/// The bits of sparsity metadata that place the elements of one register of A.
struct MetadataField {
  unsigned holder;  ///< Among the four lanes of a group.
  unsigned first;
  unsigned count;
};

inline MetadataField metadataFieldOf(const Multiplication& how, unsigned selector, unsigned n) {
  if (ptx::bitsOf(how.a) < 16) return {selector * 2 + n, 0, 32};
  return {selector * how.blocks / 2 + n / 2, n % 2 * 16, 16};
}

/// Holds A, unpacked, so that it can meet several B.
class TensorCore {
 public:
  static constexpr unsigned kMostBlocks = 4;
  using Inputs = const Register* const*;
  using Accumulators = std::array<Register, 4>;

  /// One element of each word of a block of K. Floats are widened to f32, but remember their exponents.
  struct Plane {
    std::array<PerLane<float>, 2> values;  ///< B has only the first.
    PerLane<std::array<int16_t, 2>> exponents;
  };

  /// B, unpacked.
  struct Columns {
    Columns(const Multiplication& how, Inputs b);

    std::array<Register, kMostBlocks> words;
    std::array<Plane, size_t{4} * kMostBlocks> planes;
    unsigned planesPerBlock = 0;
  };

  /// With `metadata`, A is sparse and has half as many registers.
  TensorCore(const Multiplication& multiplication, Inputs a, const Register* metadata = nullptr, unsigned selector = 0);
  void multiply(const Columns& b, Inputs c, Accumulators& d) const {
    how_.d == ptx::Type::S32 ? multiplyIntegers(b.words.data(), c, d) : multiplyFloats(b, c, d);
  }

 private:
  void expand(Inputs a, const Register& metadata, unsigned selector);
  void multiplyIntegers(const Register* b, Inputs c, Accumulators& d) const;
  void multiplyFloats(const Columns& b, Inputs c, Accumulators& d) const;

  const Multiplication& how_;
  bool isSparse_;
  std::array<const Register*, size_t{2} * kMostBlocks> a_;
  std::array<Register, size_t{2} * kMostBlocks> expanded_;
  std::array<Register, size_t{2} * kMostBlocks> present_;  ///< Ones where a sparse A has an element.
  std::array<Plane, size_t{4} * kMostBlocks> planes_;
};

/// An `mma`, or a part of a `wmma.mma`.
struct MatrixProduct {
  Multiplication how;
  std::vector<Slot> a;
  std::vector<Slot> b;
  std::vector<Slot> c;
  std::vector<Slot> d;
  std::array<std::span<const ptx::Operand>, 4> registers;  ///< Those of the four, by name.
  std::optional<Slot> metadata{};
  unsigned selector = 0;

  bool fitsItsShape() const;
  bool run(const Op& op, Warp& warp) const;
};

/// Checks the numbers of registers, and takes the rounding of f64.
void emitProduct(Decoder& decoder, MatrixProduct product);
/// For the floats of at most eight bits, as `sm_120` multiplies them. Only the types in `how` are set so far.
void emitNarrowProduct(Decoder& decoder, MatrixProduct operands, unsigned k, bool isSparse);
/// Checks a sparsity selector.
unsigned selectorOf(Decoder& decoder, size_t operand, const Multiplication& how);

inline const Register* registerIn(const Warp& warp, Slot slot) { return warp.lanes<Register>(slot); }

/// GCC copies 16 bytes at a time, which the wider loads that follow must wait for.
inline void copyLanes(void* to, const Register* from) {
  for (unsigned lane = 0; lane < kWarpSize; lane += simd::kWidth)
    simd::store(static_cast<uint32_t*>(to) + lane, simd::load(&(*from)[lane]));
}

inline void writeRegister(Warp& warp, Slot slot, const Register& value) {
  writeLanes<uint32_t>(warp, slot, [&](uint32_t* lanes) { copyLanes(lanes, &value); });
}

/// Transposes an 8 x 8 matrix of 16-bit elements, whose rows lie in order.
inline Register transposed(const Register& matrix) {
  const auto elements = std::bit_cast<std::array<uint16_t, 64>>(matrix);
  alignas(Register) std::array<uint16_t, 64> result;
#pragma GCC unroll 64
  for (unsigned n = 0; n < 64; ++n) result[n] = elements[n % 8 * 8 + n / 8];
  return std::bit_cast<Register>(result);
}

void decodeByteMatrixMove(Decoder& decoder);
void decodeWmma(Decoder& decoder);
void decodeWgmma(Decoder& decoder);

}  // namespace cudaemu::emulator
