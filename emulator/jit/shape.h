#pragma once

#include <optional>

#include "emulator/common/lanes.h"

namespace cudaemu::emulator::jit {

/// What is known, before a kernel runs, about how a value differs between the lanes of a warp.
///
/// A regular value is `base + offsets[lane]`. The offsets are constants. The warp is cut into 1, 2 or 4 equal rows, and
/// each has a base of its own, which is a multiple of 2^alignment. Compiled code holds only each row's first lane.
struct Shape {
  enum class Kind : uint8_t { Unset, Regular, Varying };
  static constexpr unsigned kMaxRows = 4;
  /// The alignment of a base that is zero.
  static constexpr unsigned kConstant = 64;

  Kind kind = Kind::Unset;
  uint8_t bits = 32;
  uint8_t rows = 1;
  uint8_t alignment = 0;
  std::array<uint64_t, kWarpSize> offsets{};

  static Shape varying() { return {Kind::Varying}; }
  static Shape constant(uint64_t value, unsigned bits);
  /// Equal within each row, and otherwise unknown.
  static Shape flat(unsigned bits, unsigned rows = 1, unsigned alignment = 0);

  bool isRegular() const { return kind == Kind::Regular; }
  bool isVarying() const { return kind == Kind::Varying; }
  bool isConstant() const { return isRegular() && alignment == kConstant; }
  bool isUniform() const { return flatRows() == 1U; }
  unsigned rowLanes() const { return kWarpSize / rows; }
  Mask rowMask(unsigned row) const { return kAllLanes >> (kWarpSize - rowLanes()) << row * rowLanes(); }
  /// How far a lane's value is from that of its row's first lane.
  int64_t step(unsigned lane) const;
  /// The least and greatest `step` of a row.
  std::pair<int64_t, int64_t> stepRange(unsigned row) const;
  /// Whether the values only rise, or only fall, along every row.
  bool isMonotonic() const;
  /// The fewest rows within which the value is equal, if few enough will do.
  std::optional<unsigned> flatRows() const;
  /// How many low bits are zero in every lane.
  unsigned lowZeros() const;
  /// Whether some base could put a row's values on both sides of the limit of its type.
  bool mayWrap(bool isSigned) const;

  /// Brings the offsets to their one canonical form.
  Shape& normalise();
  bool operator==(const Shape&) const = default;
};

/// The most exact shape that covers both.
Shape join(const Shape& a, const Shape& b);

// Arithmetic on regular shapes. Each gives a varying one if it knows no better.

Shape add(const Shape& a, const Shape& b);
Shape multiply(const Shape& a, const Shape& b);
Shape shiftRight(const Shape& a, unsigned count, bool isSigned);
enum class Bitwise : uint8_t { And, Or, Xor };
Shape combine(Bitwise how, const Shape& a, const Shape& b);
/// To 64 bits. It holds only while no row wraps, which compiled code must test if `mayWrap`.
Shape extend(const Shape& a, bool isSigned);
Shape truncate(const Shape& a);

}  // namespace cudaemu::emulator::jit
