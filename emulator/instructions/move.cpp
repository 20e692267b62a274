// `mov`, and conversions between address spaces (PTX ISA 9.7.9).

#include <algorithm>

#include "emulator/execution/block.h"
#include "emulator/execution/grid.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"
#include "emulator/memory/address_space.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Space;
using ptx::Type;

const Op* copyPredicate(const Op& op, Warp& warp) {
  warp.setPredicate(op.slots[0], warp.predicate(op.slots[1]));
  return warp.proceed(op.next());
}

void emitCopy(Decoder& d, Slot to, Slot from, Type type) {
  if (type == Type::Pred) {
    d.emit(copyPredicate, {to, from});
  } else if (type == Type::B128) {
    emitCopy(d, to, from, Type::B64);
    emitCopy(d, to.highHalf(), from.highHalf(), Type::B64);
  } else {
    withLane(type, [&]<class T>() { emitLanewise(d, to, [](T a) { return a; }, from); });
  }
}

Type bitsType(unsigned bits) {
  switch (bits) {
    case 8: return Type::B8;
    case 16: return Type::B16;
    case 32: return Type::B32;
    case 64: return Type::B64;
    default: Decoder::unsupported("its elements do not divide its type");
  }
}

void decodePack(Decoder& d, Type type) {
  const auto& parts = d.operand(1).elements;
  const auto bits = static_cast<unsigned>(ptx::bitsOf(type) / parts.size());
  const Type partType = bitsType(bits);
  const Slot result = d.destination(d.operand(0), type);
  const auto part = [&](size_t n) { return d.source(parts[n], partType); };
  const auto word = [&](size_t first) {
    if (bits == 32) return part(first);
    const auto join = [bits](uint32_t low, uint32_t high) { return (low & ((1U << bits) - 1)) | high << bits; };
    size_t n = std::min<size_t>(first + 32 / bits, parts.size()) - 1;
    Slot joined = part(n);
    while (n-- > first) joined = step(d, join, part(n), joined);
    return joined;
  };
  const auto doubleWord = [&](Slot to, size_t first) {
    if (bits == 64) return emitCopy(d, to, part(first), Type::B64);
    emitLanewise(
        d, to, [](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }, word(first),
        word(first + 32 / bits));
  };
  if (widthOf(type) == Width::Word) return emitCopy(d, result, word(0), type);
  doubleWord(result, 0);
  if (type == Type::B128) doubleWord(result.highHalf(), parts.size() / 2);
}

void decodeUnpack(Decoder& d, Type type) {
  const auto& parts = d.operand(0).elements;
  const auto bits = static_cast<unsigned>(ptx::bitsOf(type) / parts.size());
  const Type partType = bitsType(bits);
  const Slot whole = d.source(d.operand(1), type);
  for (unsigned n = 0; n < parts.size(); ++n) {
    if (parts[n].is(Kind::Sink)) continue;
    const Slot from = n * bits >= 64 ? whole.highHalf() : whole;
    const Slot to = d.destination(parts[n], partType);
    const unsigned shift = n * bits % 64;
    if (bits == 64) {
      emitCopy(d, to, from, partType);
    } else {
      withLane(type == Type::B128 ? Type::B64 : type, [&]<class T>() {
        emitLanewise(d, to, [shift](T a) { return static_cast<uint32_t>(a >> shift); }, from);
      });
    }
  }
}

void decodeMov(Decoder& d) {
  const Type type = d.type();
  if (const unsigned count = d.takeVectorSize(); count > 1) {
    for (unsigned n = 0; n < count; ++n)
      emitMove(d, d.elements(0, count)[n], d.source(d.elements(1, count)[n], type), type);
  } else if (d.operand(1).elements.size() > 1) {
    decodePack(d, type);
  } else if (d.operand(0).elements.size() > 1) {
    decodeUnpack(d, type);
  } else if (d.operand(1).is(Kind::Special) && !GridConstants::isUniform(d.operand(1).special().kind) &&
             widthOf(type) == Width::Word) {
    emitSpecial(d, d.destination(d.operand(0), type), d.operand(1).special());
  } else {
    emitMove(d, d.operand(0), d.source(d.operand(1), type), type);
  }
}

void decodeCvta(Decoder& d) {
  const bool fromGeneric = d.take("to");
  const uint64_t window = windowOf(d.takeSpace());
  if (ptx::bitsOf(d.type()) != 64) Decoder::unsupported("ptxas refuses 32-bit addresses for sm_90 too");
  const Slot address = sourceAs<uint64_t>(d, 1);
  if (window == 0) return emitMove(d, d.operand(0), address, Type::B64);
  emitLanewise(
      d, destinationAs<uint64_t>(d), [](uint64_t a, uint64_t b) { return a + b; }, address,
      d.constant(fromGeneric ? 0 - window : window, Width::Double));
}

bool isInSpace(const Warp& warp, uint64_t address, Space space) {
  if (space == Space::Shared) {
    const uint64_t owner = (address - kSharedWindow) >> kClusterRankShift;
    return owner == 0 || owner == warp.block.rank + 1;
  }
  if (windowOf(space) != 0) return inWindow(address, windowOf(space));
  const Allocation* allocation = warp.block.memory.nearOwned(address);
  const bool isConstant = allocation != nullptr && allocation->kind == MemoryKind::Constant;
  if (space == Space::Const) return isConstant;
  return !isConstant && !inWindow(address, kSharedWindow) && !inWindow(address, kLocalWindow);
}

const Op* testSpace(const Op& op, Warp& warp) {
  Mask inside = 0;
  for (const unsigned lane : LanesOf{warp.active}) {
    if (isInSpace(warp, warp.lanes<uint64_t>(op.slots[1])[lane], static_cast<Space>(op.flags))) inside |= laneBit(lane);
  }
  warp.setPredicate(op.slots[0], inside);
  return op.next();
}

const Op* readRank(const Op& op, Warp& warp) {
  for (const unsigned lane : LanesOf{warp.active}) {
    const uint32_t owner = warp.lanes<uint32_t>(op.slots[1])[lane] >> kClusterRankShift;
    warp.lanes<uint32_t>(op.slots[0])[lane] = owner == 0 ? warp.block.rank : owner - 1;
  }
  return op.next();
}

/// See `ptx::keepCtaRanks`.
const Op* maskAddress(const Op& op, Warp& warp) {
  for (const unsigned lane : LanesOf{warp.active}) {
    const uint32_t address = warp.lanes<uint32_t>(op.slots[1])[lane];
    const uint32_t mask = warp.lanes<uint32_t>(op.slots[2])[lane];
    const uint32_t rank = rankIn(address, warp.block.rank);
    warp.lanes<uint32_t>(op.slots[0])[lane] = sharedAddressIn(rank & mask >> kClusterRankShift, address & mask);
  }
  return op.next();
}

/// `mapa` and `getctarank`. The low word of a generic address in shared memory is its `.shared::cluster` address.
void decodeClusterAddress(Decoder& d) {
  const uint64_t window = d.takeSpace() == Space::Generic ? kSharedWindow : 0;
  const Type type = d.type();
  if (d.opcode() == ptx::Opcode::Getctarank) {
    d.emitWithOperands(readRank, Type::U32, std::array{Type::U32});
    return;
  }
  if (d.take("masked")) return void(d.emitWithOperands(maskAddress, Type::U32, std::array{Type::U32, Type::U32}));
  withLane(type, [&]<class T>() {
    define(d, [window](uint32_t address, uint32_t rank) {
      return static_cast<T>(window + sharedAddressIn(rank, address));
    });
  });
}

}  // namespace

void emitMove(Decoder& d, const ptx::Operand& to, Slot from, Type type) {
  if (!d.alias(to, from, widthOf(type))) emitCopy(d, d.destination(to, type), from, type);
}

void decodeMove(Decoder& d) {
  switch (d.opcode()) {
    case ptx::Opcode::Mov: return decodeMov(d);
    case ptx::Opcode::Cvta: return decodeCvta(d);
    case ptx::Opcode::Createpolicy:  // A policy is opaque, and only cache hints read it.
      d.takeOneOf({"range", "fractional", "cvt"});
      d.take("L2");
      d.takeSpace();
      d.takeCacheHints();
      return emitMove(d, d.operand(0), d.constant(0, Width::Double), d.type());
    case ptx::Opcode::Getctarank:
    case ptx::Opcode::Mapa: return decodeClusterAddress(d);
    case ptx::Opcode::Isspacep:
      d.emitWithOperands(testSpace, Type::Pred, std::array{Type::U64}).flags = static_cast<uint64_t>(d.takeSpace());
      return;
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
