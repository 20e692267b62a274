// `tensormap.replace` and `tensormap.cp_fenceproxy` (PTX ISA 9.7.9 and 9.7.13).

#include <cstring>

#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/async/async.h"
#include "emulator/instructions/async/tensor_map.h"

namespace cudaemu::emulator {
namespace {

enum class Field : uint8_t { Address, Stride, Rank, Box, Size, Step, Element, Interleave, Swizzle, Fill };

TensorMap::Element elementNumbered(uint64_t number) {
  using enum TensorMap::Element;
  constexpr std::array kOrder{U8,     U16, U32,  S32,  U64,     S64, F16,      F32,
                              F32Ftz, F64, BF16, Tf32, Tf32Ftz, U4,  PaddedU4, PaddedU6};
  return number < kOrder.size() ? kOrder[number] : static_cast<TensorMap::Element>(UINT8_MAX);
}

struct Replace {
  AddressOperand address;
  Field field;
  size_t dimension;
  Slot value;

  void change(TensorMap& map, uint64_t to) const {
    const auto byte = static_cast<uint8_t>(std::min<uint64_t>(to, 100));
    switch (field) {
      case Field::Address: map.address = to; break;
      case Field::Stride: map.strides[dimension] = to; break;
      case Field::Rank: map.rank = byte + 1; break;
      case Field::Box: map.box[dimension] = static_cast<uint16_t>(std::min<uint64_t>(to, UINT16_MAX)); break;
      case Field::Size: map.sizes[dimension] = to; break;
      case Field::Step: map.steps[dimension] = byte; break;
      case Field::Element: map.element = elementNumbered(to); break;
      case Field::Interleave: map.interleave = byte; break;
      case Field::Swizzle: map.swizzle = byte < kWideAtoms ? byte : UINT8_MAX; break;  // 96 bytes need sm_103a.
      case Field::Fill: map.fillsWithNan = to != 0; break;
    }
    // A kernel may build a map from zeros, and leave out the fields that stay so. A GPU keeps the rank less one.
    map.magic = TensorMap::kMagic;
    map.rank = std::max<uint8_t>(map.rank, 1);
  }

  bool run(const Op& op, Warp& warp) const {
    const ScatteredAccess store{{op.site, AccessKind::Store, address.space, sizeof(TensorMap), 64}};
    return store.make(warp, warp.active, addressesIn(warp, address).data(), [&](unsigned lane, std::byte* bytes) {
      change(*reinterpret_cast<TensorMap*>(bytes),
             field <= Field::Stride ? warp.lanes<uint64_t>(value)[lane] : wordIn(warp, value, lane));
    });
  }
};

void decodeReplace(Decoder& d) {
  d.take("tile");
  d.take("b1024");
  d.type();
  if (d.take("swizzle_atomicity")) Decoder::unsupported("nothing confirms how it combines with the swizzling mode");
  const auto field = static_cast<Field>(
      d.requireOneOf({"global_address", "global_stride", "rank", "box_dim", "global_dim", "element_stride", "elemtype",
                      "interleave_layout", "swizzle_mode", "fill_mode"}));
  const uint64_t dimension = d.operandCount() > 2 ? d.integer(1) : 0;
  if (dimension >= (field == Field::Stride ? 4 : 5)) Decoder::unsupported("its dimension is out of range");
  emitDetailed(
      d, Replace{d.address(d.operand(0), d.takeSpace()), field, dimension,
                 d.source(d.operand(d.operandCount() - 1), field <= Field::Stride ? ptx::Type::B64 : ptx::Type::B32)});
}

/// The whole warp makes one copy.
struct Publish {
  AddressOperand to;
  AddressOperand from;

  bool run(const Op& op, Warp& warp) const {
    const unsigned lane = firstLane(warp.active);
    announce(warp, *op.site, Synchronisation::Kind::Warp, warp.active);
    TensorMap map;
    if (!accessLane(warp, {op.site, AccessKind::Load, from.space, sizeof map, 64}, lane, addressIn(warp, from, lane),
                    &map) ||
        !accessLane(warp, {op.site, AccessKind::Store, to.space, sizeof map, 64}, lane, addressIn(warp, to, lane),
                    &map))
      return false;
    announce(warp, *op.site, Synchronisation::Kind::Warp, warp.active);
    announce(warp, *op.site, Synchronisation::Kind::Fence, warp.active);
    return true;
  }
};

}  // namespace

void decodeTensorMapUpdate(Decoder& d) {
  if (d.opcode() == ptx::Opcode::TensormapReplace) return decodeReplace(d);
  d.take("tensormap::generic");
  d.takeOrdering();
  emitConvergence(d);
  emitDetailed(d, Publish{d.address(d.operand(0), d.takeSpace(0)), d.address(d.operand(1), d.takeSpace(1))});
}

}  // namespace cudaemu::emulator
