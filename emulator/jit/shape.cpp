#include "emulator/jit/shape.h"

#include <algorithm>

namespace cudaemu::emulator::jit {
namespace {

uint64_t lowMask(unsigned bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; }

int64_t signExtend(uint64_t value, unsigned bits) { return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits); }

uint8_t narrow(unsigned value) { return static_cast<uint8_t>(std::min(value, Shape::kConstant)); }

template <class Compute>
Shape make(unsigned bits, unsigned rows, unsigned alignment, Compute offsetOf) {
  Shape shape{Shape::Kind::Regular, narrow(bits), narrow(rows), narrow(alignment)};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) shape.offsets[lane] = offsetOf(lane);
  return shape.normalise();
}

/// The same values, with less known of their bases.
Shape coarsened(const Shape& shape, unsigned rows, unsigned alignment) {
  return make(shape.bits, rows, alignment, [&](unsigned lane) { return shape.offsets[lane]; });
}

/// Whether base and offset have no bit in common, so that each can be worked on apart.
bool isSplit(const Shape& shape) {
  return shape.isConstant() ||
         std::ranges::all_of(shape.offsets, [&](uint64_t offset) { return offset <= lowMask(shape.alignment); });
}

Shape flatOrVarying(const Shape& a, const Shape& b, unsigned alignment) {
  const auto first = a.flatRows();
  const auto second = b.flatRows();
  return first && second ? Shape::flat(a.bits, std::max(*first, *second), alignment) : Shape::varying();
}

}  // namespace

Shape Shape::constant(uint64_t value, unsigned bits) {
  return make(bits, 1, kConstant, [&](unsigned) { return value; });
}

Shape Shape::flat(unsigned bits, unsigned rows, unsigned alignment) {
  return make(bits, rows, alignment, [](unsigned) { return 0; });
}

int64_t Shape::step(unsigned lane) const {
  return signExtend(offsets[lane] - offsets[lane / rowLanes() * rowLanes()], bits);
}

std::pair<int64_t, int64_t> Shape::stepRange(unsigned row) const {
  std::pair<int64_t, int64_t> range{0, 0};
  for (unsigned lane = row * rowLanes(); lane < (row + 1) * rowLanes(); ++lane)
    range = {std::min(range.first, step(lane)), std::max(range.second, step(lane))};
  return range;
}

bool Shape::isMonotonic() const {
  bool rises = false;
  bool falls = false;
  for (unsigned lane = 1; lane < kWarpSize; ++lane) {
    rises |= lane % rowLanes() != 0 && step(lane) > step(lane - 1);
    falls |= lane % rowLanes() != 0 && step(lane) < step(lane - 1);
  }
  return !rises || !falls;
}

Shape& Shape::normalise() {
  if (alignment >= bits) {
    alignment = kConstant;
    rows = 1;
    for (uint64_t& offset : offsets) offset &= lowMask(bits);
    return *this;
  }
  const Shape before = *this;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    offsets[lane] = (before.offsets[lane / rowLanes() * rowLanes()] & lowMask(alignment)) +
                    static_cast<uint64_t>(before.step(lane));
  }
  return *this;
}

std::optional<unsigned> Shape::flatRows() const {
  for (unsigned count = rows; isRegular() && count <= kMaxRows; count *= 2) {
    bool isFlat = true;
    for (unsigned lane = 1; lane < kWarpSize; ++lane)
      isFlat &= lane % (kWarpSize / count) == 0 || offsets[lane] == offsets[lane - 1];
    if (isFlat) return count;
  }
  return std::nullopt;
}

unsigned Shape::lowZeros() const {
  uint64_t any = 0;
  for (const uint64_t offset : offsets) any |= offset;
  return std::min<unsigned>(alignment, static_cast<unsigned>(std::countr_zero(any)));
}

bool Shape::mayWrap(bool isSigned) const {
  if (!isConstant()) return !isSplit(*this);
  const uint64_t bias = isSigned ? uint64_t{1} << (bits - 1) : 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if ((offsets[0] ^ bias) + static_cast<uint64_t>(step(lane)) != (offsets[lane] ^ bias)) return true;
  }
  return false;
}

Shape join(const Shape& a, const Shape& b) {
  if (a.kind == Shape::Kind::Unset) return b;
  if (b.kind == Shape::Kind::Unset) return a;
  if (a.isVarying() || b.isVarying()) return Shape::varying();
  const Shape difference =
      make(a.bits, 1, Shape::kConstant, [&](unsigned lane) { return a.offsets[lane] - b.offsets[lane]; });
  const auto rows = difference.flatRows();
  if (!rows) return Shape::varying();
  return coarsened(a, std::max<unsigned>({*rows, a.rows, b.rows}),
                   std::min<unsigned>({a.alignment, b.alignment, difference.lowZeros()}));
}

Shape add(const Shape& a, const Shape& b) {
  if (!a.isRegular() || !b.isRegular()) return Shape::varying();
  return make(a.bits, std::max(a.rows, b.rows), std::min(a.alignment, b.alignment),
              [&](unsigned lane) { return a.offsets[lane] + b.offsets[lane]; });
}

Shape multiply(const Shape& a, const Shape& b) {
  if (!a.isRegular() || !b.isRegular()) return Shape::varying();
  for (const auto& [scaled, factor] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (!factor->isConstant() || !factor->isUniform()) continue;
    const Shape& value = *scaled;
    const uint64_t by = factor->offsets[0];
    return make(a.bits, value.rows, value.alignment + factor->lowZeros(),
                [&](unsigned lane) { return value.offsets[lane] * by; });
  }
  return flatOrVarying(a, b, a.lowZeros() + b.lowZeros());
}

Shape shiftRight(const Shape& a, unsigned count, bool isSigned) {
  if (!a.isRegular() || !isSplit(a) || count >= a.bits) return flatOrVarying(a, a, 0);
  const unsigned alignment = a.isConstant() ? a.alignment : a.alignment - std::min<unsigned>(a.alignment, count);
  return make(a.bits, a.rows, alignment, [&](unsigned lane) {
    return isSigned ? static_cast<uint64_t>(signExtend(a.offsets[lane], a.bits) >> count) : a.offsets[lane] >> count;
  });
}

Shape combine(Bitwise how, const Shape& a, const Shape& b) {
  if (!a.isRegular() || !b.isRegular()) return Shape::varying();
  const unsigned rows = std::max(a.rows, b.rows);
  const unsigned alignment = std::min(a.alignment, b.alignment);
  const auto apply = [&](uint64_t x, uint64_t y) {
    return how == Bitwise::And ? x & y : how == Bitwise::Or ? x | y : x ^ y;
  };
  if (how == Bitwise::And && b.isConstant() && b.isUniform() && b.offsets[0] <= lowMask(a.alignment)) {
    return make(a.bits, 1, Shape::kConstant, [&](unsigned lane) { return a.offsets[lane] & b.offsets[0]; });
  }
  // A constant's rows may differ above the alignment, so they must keep bases of their own.
  const auto rowsOf = [&](const Shape& shape) {
    return shape.isConstant() && alignment != Shape::kConstant ? std::max(rows, shape.flatRows().value_or(1)) : rows;
  };
  const unsigned needed = std::max(rowsOf(a), rowsOf(b));
  const Shape first = coarsened(a, needed, alignment);
  const Shape second = coarsened(b, needed, alignment);
  const unsigned zeros =
      how == Bitwise::And ? std::max(a.lowZeros(), b.lowZeros()) : std::min(a.lowZeros(), b.lowZeros());
  if (!isSplit(first) || !isSplit(second) || (zeros > alignment && a.flatRows() && b.flatRows()))
    return flatOrVarying(a, b, zeros);
  return make(a.bits, needed, alignment,
              [&](unsigned lane) { return apply(first.offsets[lane], second.offsets[lane]); });
}

Shape extend(const Shape& a, bool isSigned) {
  if (!a.isRegular()) return a;
  if (a.isConstant()) {
    return make(64, 1, Shape::kConstant, [&](unsigned lane) {
      return isSigned ? static_cast<uint64_t>(signExtend(a.offsets[lane], 32)) : a.offsets[lane];
    });
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (std::abs(a.step(lane)) > 1 << 28) return Shape::varying();  // It would wrap more often than not.
  }
  return make(64, a.rows, a.alignment, [&](unsigned lane) { return a.offsets[lane]; });
}

Shape truncate(const Shape& a) {
  return a.isRegular() ? make(32, a.rows, a.alignment, [&](unsigned lane) { return a.offsets[lane]; }) : a;
}

}  // namespace cudaemu::emulator::jit
