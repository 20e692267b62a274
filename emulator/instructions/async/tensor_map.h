#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace cudaemu::emulator {

/// Our layout of the 128 opaque bytes of a tensor map (PTX ISA 5.5). Dimension 0 is the innermost.
struct TensorMap {
  /// In the order of `CUtensorMapDataType`.
  enum class Element : uint8_t {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F64,
    BF16,
    F32Ftz,
    Tf32,
    Tf32Ftz,
    U4,
    PaddedU4,
    PaddedU6
  };
  static constexpr uint32_t kMagic = 0x70616d54;

  uint64_t address = 0;
  std::array<uint64_t, 5> sizes{};       ///< In elements.
  std::array<uint64_t, 4> strides{};     ///< In bytes, of dimensions 1 to 4.
  std::array<uint16_t, 5> box{};         ///< For im2col: the channels per pixel, and the pixels per column.
  std::array<int16_t, 3> lowerCorner{};  ///< Only for im2col, by dimension less one.
  std::array<int16_t, 3> upperCorner{};
  std::array<uint8_t, 5> steps{};  ///< The traversal strides.
  uint8_t rank = 0;
  Element element = Element::U8;
  uint8_t interleave = 0;  ///< 0 for none, or the slices have 8 << interleave bytes.
  uint8_t swizzle = 0;     ///< In the order of `CUtensorMapSwizzle`.
  bool fillsWithNan = false;
  bool isIm2col = false;
  uint32_t magic = kMagic;
  uint64_t unused = 0;

  uint32_t elementBits() const {
    return std::array{8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6}[static_cast<size_t>(element)];
  }
  bool isTf32() const { return element == Element::Tf32 || element == Element::Tf32Ftz; }
  /// How many bytes of the tensor go to each 16 of shared memory.
  uint32_t pieceBytes() const { return element > Element::U4 ? 2 * elementBits() : 16; }
  /// Whether it keeps the rules of `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`.
  bool isValid() const;

  /// One row of a box: a run along dimension 0, of which `bytes` lie inside the tensor.
  struct Row {
    uint64_t address;  ///< Of the first byte that lies inside.
    uint32_t skipped;  ///< The bytes of the row before that.
    uint32_t bytes;
  };
  using Coordinates = std::array<int64_t, 5>;

  /// Interleaved, dimension 0 counts slices and may be stepped through, and a box takes one place of the channels.
  uint32_t unitBits() const { return interleave == 0 ? elementBits() : 64U << interleave; }
  uint32_t rowUnits() const { return interleave == 0 ? box[0] : 1; }
  uint32_t rowBytes() const { return rowUnits() * unitBits() / 8; }
  uint32_t paddedRowBytes() const { return rowBytes() * 16 / pieceBytes(); }
  uint64_t rowCount() const;
  /// The rows of the box at `corner`, in the order in which shared memory holds them. `offsets` is for im2col.
  std::vector<Row> rowsAt(const Coordinates& corner, const Coordinates& offsets) const;
  /// For `.tile::gather4` and `.tile::scatter4`: a column, and then four rows.
  std::vector<Row> fourRowsAt(const Coordinates& places) const;
};
static_assert(sizeof(TensorMap) == 128);

/// The swizzle mode that moves atoms of 32 bytes. Those before it move 16.
inline constexpr unsigned kWideAtoms = 4;

constexpr uint32_t swizzleSpan(unsigned mode) { return 16U << std::min(mode, 3U); }

/// Where a swizzle pattern puts a shared address. The tensor cores have the same patterns.
constexpr uint32_t swizzled(uint32_t address, unsigned mode) {
  return address ^ (mode == kWideAtoms ? (address >> 7 & 3) << 5 : (address >> 7 & ((1U << mode) - 1)) << 4);
}

}  // namespace cudaemu::emulator
