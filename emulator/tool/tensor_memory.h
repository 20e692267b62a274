#pragma once

#include <algorithm>
#include <bitset>
#include <vector>

#include "emulator/tool/tool.h"

namespace cudaemu::emulator {

/// A rectangle of a block's tensor memory, as a `Synchronisation` of the kind `TensorMemory` has it in its address.
struct TensorRegion {
  static constexpr uint8_t kAllHalves = 0xff;

  static TensorRegion of(const Synchronisation& event) { return std::bit_cast<TensorRegion>(event.address); }
  unsigned end() const { return column + columns; }
  bool meets(TensorRegion other) const {
    return rank == other.rank && (halves & other.halves) != 0 && column < other.end() && other.column < end();
  }
  bool covers(TensorRegion other) const {
    return rank == other.rank && (other.halves & ~halves) == 0 && column <= other.column && other.end() <= end();
  }

  uint16_t column;
  uint16_t columns;
  uint8_t halves;  ///< Bit n stands for the 16 lanes from 16 n.
  uint8_t rank;    ///< Of the block.
  bool writes;
  uint8_t unused = 0;
};

/// A block's tensor memory (PTX ISA 9.7.16.1). Each block has all of a multiprocessor's.
struct TensorMemory {
  static constexpr unsigned kLanes = 128;
  static constexpr unsigned kColumns = 512;
  template <class T>
  using ByCell = std::array<std::array<T, kLanes>, kColumns>;

  /// What one `tcgen05.alloc` gave.
  struct Piece {
    unsigned column;
    unsigned columns;
    const Site* site;
    unsigned warp;
  };

  // The values of `states`. Those above count through `origins`.
  static constexpr uint8_t kDefined = 0;
  static constexpr uint8_t kUnwritten = 1;

  static unsigned laneOf(uint32_t address) { return address >> 16; }
  static unsigned columnOf(uint32_t address) { return address & 0xffff; }

  /// Whether one allocation has all of these columns.
  bool holds(unsigned column, unsigned columns) const {
    return std::ranges::any_of(pieces, [&](const Piece& piece) {
      return piece.column <= column && column + columns <= piece.column + piece.columns;
    });
  }

  /// For a new block.
  void start() {
    pieces.clear();
    origins.clear();
    freed.reset();
    latestColumns = kColumns;
    pairSteps = 0;
    isRelinquished = false;
  }

  alignas(64) ByCell<uint32_t> cells{};
  ByCell<uint8_t> states{};
  std::vector<UndefinedOrigin> origins;
  std::vector<Piece> pieces;
  std::bitset<kColumns> freed;
  unsigned latestColumns = kColumns;
  uint64_t pairSteps = 0;  ///< How often it has come to allocate or free together with its peer.
  bool isRelinquished = false;
};

}  // namespace cudaemu::emulator
