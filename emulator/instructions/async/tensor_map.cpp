#include "emulator/instructions/async/tensor_map.h"

#include <algorithm>

namespace cudaemu::emulator {
namespace {

bool isBetween(int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; }

bool hasValidCorners(const TensorMap& map) {
  if (map.rank < 3 || !isBetween(map.box[1], 1, 1024)) return false;
  const int reach = map.rank == 3 ? 1 << 15 : map.rank == 4 ? 1 << 7 : 1 << 4;
  for (unsigned n = 0; n + 2 < map.rank; ++n) {
    if (!isBetween(map.lowerCorner[n], -reach, reach - 1) || !isBetween(map.upperCorner[n], -reach, reach - 1) ||
        map.lowerCorner[n] >= static_cast<int64_t>(map.sizes[n + 1]) + map.upperCorner[n])
      return false;
  }
  return true;
}

/// The first dimension that goes from row to row.
unsigned firstWalked(const TensorMap& map) { return map.interleave == 0 ? 1 : 0; }
uint32_t extentOf(const TensorMap& map, unsigned n) {
  return map.interleave != 0 && n + 2 == map.rank ? 1 : map.box[n];
}

TensorMap::Row rowAt(const TensorMap& map, const TensorMap::Coordinates& at) {
  const int64_t first = std::max<int64_t>(at[0], 0);
  const int64_t end = std::min(at[0] + map.rowUnits(), static_cast<int64_t>(map.sizes[0]));
  if (first >= end) return {};
  const auto bytesOf = [&](int64_t units) { return static_cast<uint64_t>(units) * map.unitBits() / 8; };
  uint64_t address = map.address + bytesOf(first);
  for (unsigned n = 1; n < map.rank; ++n) {
    if (static_cast<uint64_t>(at[n]) >= map.sizes[n]) return {};
    address += static_cast<uint64_t>(at[n]) * map.strides[n - 1];
  }
  return {address, static_cast<uint32_t>(bytesOf(first - at[0])), static_cast<uint32_t>(bytesOf(end - first))};
}

}  // namespace

bool TensorMap::isValid() const {
  if (magic != kMagic || !isBetween(rank, interleave == 0 ? 1 : 3, 5) || element > Element::PaddedU6 ||
      interleave > 2 || swizzle > 6)
    return false;
  const bool isPadded = pieceBytes() != 16;
  if (isPadded ? sizes[0] % 128 != 0 || box[0] != 128 : element == Element::U4 && sizes[0] % 2 != 0) return false;
  const uint64_t alignment = interleave == 2 || isPadded ? 32 : 16;
  for (unsigned n = 0; n < rank; ++n) {
    if (sizes[n] == 0 || sizes[n] > uint64_t{1} << 32 || !isBetween(steps[n], 1, 8)) return false;
    if ((n == 0 || !isIm2col) && !isBetween(box[n], 1, 256)) return false;
    if (n > 0 && (strides[n - 1] % alignment != 0 || strides[n - 1] >= uint64_t{1} << 40)) return false;
  }
  if (address % alignment != 0 || (fillsWithNan && (element < Element::F16 || element >= Element::U4))) return false;
  if (interleave == 0 &&
      (rowUnits() * unitBits() % 128 != 0 || (swizzle != 0 && paddedRowBytes() > swizzleSpan(swizzle))))
    return false;
  return (interleave != 2 || swizzle == 1) && (!isIm2col || hasValidCorners(*this));
}

uint64_t TensorMap::rowCount() const {
  if (isIm2col) return box[1];
  uint64_t count = 1;
  for (unsigned n = firstWalked(*this); n < rank; ++n) count *= (extentOf(*this, n) + steps[n] - 1U) / steps[n];
  return count;
}

std::vector<TensorMap::Row> TensorMap::rowsAt(const Coordinates& corner, const Coordinates& offsets) const {
  Coordinates begin = corner;
  Coordinates end{};
  for (unsigned n = firstWalked(*this); n < rank; ++n) {
    end[n] = isIm2col ? INT64_MAX : corner[n] + extentOf(*this, n);
    if (isIm2col && n + 1 < rank) {
      begin[n] = lowerCorner[n - 1];
      end[n] = static_cast<int64_t>(sizes[n]) + upperCorner[n - 1];
    }
  }
  std::vector<Row> rows(rowCount());
  Coordinates at = corner;
  for (Row& row : rows) {
    Coordinates shifted = at;
    for (unsigned n = 1; n < rank; ++n) shifted[n] += offsets[n - 1];
    row = rowAt(*this, shifted);
    for (unsigned n = firstWalked(*this); n < rank && (at[n] += steps[n]) >= end[n]; ++n) at[n] = begin[n];
  }
  return rows;
}

std::vector<TensorMap::Row> TensorMap::fourRowsAt(const Coordinates& places) const {
  std::vector<Row> rows;
  for (size_t n = 1; n < places.size(); ++n) rows.push_back(rowAt(*this, {places[0], places[n]}));
  return rows;
}

}  // namespace cudaemu::emulator
