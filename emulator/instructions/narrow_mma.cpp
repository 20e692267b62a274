// `mma` and `mma.sp` of `sm_120` on floats of at most eight bits, with or without block scales (PTX ISA 9.7.14.3).
// The registers are laid out as `tensor_core.h` says. A *unit* is a byte of them: one element, or two packed ones.

#include "emulator/execution/operands.h"
#include "emulator/host/per_thread.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/matrix_definedness.h"

namespace cudaemu::emulator {
namespace {

using ptx::Type;
using Line = std::array<Factor, kDeepestDot>;

/// The scales of A's rows or of B's columns.
struct Scales {
  const ptx::Operand* operand;
  Slot data;
  Slot byteId;
  Slot threadId;
  bool isOfA;

  unsigned holderOf(const Warp& warp, unsigned line) const {
    const unsigned thread = wordIn(warp, threadId, firstLane(warp.active));
    return line % 8 * 4 + (isOfA ? thread % 2 * 2 + line / 8 : thread % 4);
  }
  unsigned firstBit(const Warp& warp) const { return wordIn(warp, byteId, firstLane(warp.active)) % 4 * 8; }
};

struct NarrowProduct {
  MatrixProduct operands;
  std::array<Type, 2> types;
  DotRule rule;
  unsigned perUnit;
  Type scaleType = Type::UE8M0;
  unsigned scaleCount = 0;
  std::array<Scales, 2> scales{};

  /// Alone in a byte, an e2m1 lies in the middle.
  void unpack(Type type, uint32_t unit, Factor* factors) const {
    if (perUnit == 1 && type == Type::E2M1) unit >>= 2;
    for (unsigned n = 0; n < perUnit; ++n) factors[n] = Factor::of(type, unit >> 4 * n);
  }

  /// A row of A, or a column of B.
  Line lineOf(const Warp& warp, unsigned side, unsigned line) const {
    const std::vector<Slot>& slots = side == 0 ? operands.a : operands.b;
    const unsigned group = line % 8 * 4;
    Line factors;
    for (unsigned n = line / 8, block = 0; n < slots.size(); n += 2 - side, ++block) {
      for (unsigned unit = 0; unit < 16; ++unit) {
        unsigned place = 16 * block + unit;
        if (side == 0 && operands.metadata) {
          const uint32_t indices = wordIn(warp, *operands.metadata, group + metadataFieldOf(operands.how, 0, n).holder);
          place = place / 2 * 4 + (indices >> 2 * unit & 3);
        }
        unpack(types[side], wordIn(warp, slots[n], group + unit / 4) >> unit % 4 * 8,
               &factors[size_t{place} * perUnit]);
      }
    }
    if (scaleCount == 0) return factors;
    const Scales& own = scales[side];
    applyScales(rule, factors.data(), scaleType, scaleCount,
                wordIn(warp, own.data, own.holderOf(warp, line)) >> own.firstBit(warp));
    return factors;
  }

  /// An undefined scale counts as an undefined word in its line.
  UndefinedFragment undefinedOf(const Warp& warp, unsigned side) const {
    UndefinedFragment fragment = undefinedIn(warp, operands.registers[side]);
    const Scales& own = scales[side];
    for (unsigned line = 0; line < (side == 0 ? 16 : 8) && scaleCount != 0; ++line) {
      const Undefined scale =
          warp.undefined->get(*own.operand, own.holderOf(warp, line)).field(own.firstBit(warp), 8 * scaleCount);
      if (scale.bits == 0) continue;
      fragment.resize(operands.registers[side].size());
      fragment[line / 8][size_t{line} % 8 * 4].merge(scale, ~0U);
    }
    return fragment;
  }

  [[gnu::noinline]] void follow(const Site& site, Warp& warp) const {
    const bool isSparse = operands.metadata.has_value();
    FollowedProduct{operands.how,
                    {nullptr, undefinedOf(warp, 0)},
                    {nullptr, undefinedOf(warp, 1)},
                    operands.registers[2],
                    operands.registers[3],
                    isSparse ? registerIn(warp, *operands.metadata) : nullptr,
                    isSparse ? &site.instruction->operands[4] : nullptr,
                    0}
        .follow(warp);
  }

  bool run(const Op& op, Warp& warp) const {
    if (warp.holdsUndefined) follow(*op.site, warp);
    auto& rows = perThread<DotRows>();
    rows.isFinite = true;
    for (unsigned row = 0; row < 16; ++row) {
      const Line factors = lineOf(warp, 0, row);
      for (unsigned k = 0; k < rule.depth; ++k) rows.set(row, k, factors[k]);
    }
    const unsigned perRegister = rule.sum == Type::F16 ? 2 : 1;
    std::array<Register, 4> results{};
    for (unsigned column = 0; column < 8; ++column) {
      const auto registerOf = [&](unsigned row) { return (row / 8 * 2 + column % 2) / perRegister; };
      const auto laneOf = [&](unsigned row) { return row % 8 * 4 + column / 2; };
      const unsigned shift = column % perRegister * 16;
      PerLane<uint32_t> sums{};
      for (unsigned row = 0; row < 16; ++row)
        sums[row] = wordIn(warp, operands.c[registerOf(row)], laneOf(row)) >> shift;
      addDots(rule, rows, lineOf(warp, 1, column).data(), sums.data());
      for (unsigned row = 0; row < 16; ++row) results[registerOf(row)][laneOf(row)] |= sums[row] << shift;
    }
    for (size_t n = 0; n < operands.d.size(); ++n) writeRegister(warp, operands.d[n], results[n]);
    return true;
  }
};

Scales takeScales(Decoder& d, size_t at, bool isOfA) {
  const std::span<const ptx::Operand> ids = d.elements(at + 1, 2);
  return {&d.operand(at), d.source(d.operand(at), Type::B32), d.source(ids[0], Type::U16), d.source(ids[1], Type::U16),
          isOfA};
}

}  // namespace

void emitNarrowProduct(Decoder& d, MatrixProduct operands, unsigned k, bool isSparse) {
  const unsigned kind = d.takeOneOf({"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}).value_or(0);
  const unsigned perUnit = kind < 2 ? 1 : 2;
  Multiplication& how = operands.how;
  const std::array types{how.a, how.b};
  how.a = how.b = perUnit == 1 ? Type::E4M3 : Type::E2M1;  // Only their widths in registers matter from here on.
  how.blocks = k / perUnit / 16;
  if (isSparse) operands.metadata = sourceAs<uint32_t>(d, 4);
  const auto isNarrowFloat = [](Type type) { return ptx::isFloat(type) && ptx::bitsOf(type) <= 8; };
  if (!operands.fitsItsShape() || !std::ranges::all_of(types, isNarrowFloat) || how.c != how.d || how.blocks == 0 ||
      how.blocks > (isSparse ? 4 : 2) || (how.d != Type::F32 && how.d != Type::F16) || (isSparse && d.integer(5) != 0))
    Decoder::unsupported("its operands do not fit its shape");
  const DotRule rule{.sum = how.d, .depth = k, .group = perUnit == 1 ? 1 : k / 4};
  NarrowProduct product{std::move(operands), types, rule, perUnit};
  if (kind != 0 && d.take("block_scale")) {
    product.scaleType = d.type(4);
    product.scaleCount = 1U << d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"}).value_or(perUnit - 1);
    product.scales = {takeScales(d, isSparse ? 6 : 4, true), takeScales(d, isSparse ? 8 : 6, false)};
  }
  emitDetailed(d, std::move(product));
}

}  // namespace cudaemu::emulator
