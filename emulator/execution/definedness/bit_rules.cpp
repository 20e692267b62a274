#include "emulator/execution/definedness/bit_rules.h"

#include <algorithm>
#include <bit>

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

uint64_t extend(uint64_t bits, uint64_t width, bool isSigned) {
  const bool fills = isSigned && width != 0 && (bits >> (std::min<uint64_t>(width, 64) - 1) & 1) != 0;
  return fills ? bits | ~lowBitsOf(width) : bits & lowBitsOf(width);
}

uint64_t permute(uint64_t bytes, uint64_t selector) {
  uint64_t result = 0;
  for (unsigned n = 0; n < 4; ++n) {
    const uint64_t choice = selector >> 4 * n;
    const uint64_t byte = bytes >> 8 * (choice & 7) & 0xff;
    result |= ((choice & 8) == 0 ? byte : (byte >> 7) * 0xff) << 8 * n;
  }
  return result;
}

/// Those whose later operands say which bits go where.
std::optional<uint64_t> steered(const ptx::Instruction& instruction, const std::array<KnownBits, 4>& sources) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const ptx::Type type = mnemonic.types[0];
  const auto [a, b, c, d] = sources;
  const uint64_t pair = b.undefined << 32 | a.undefined;
  if ((c.undefined | d.undefined) != 0) return std::nullopt;
  switch (mnemonic.opcode) {
    case Opcode::Selp: return c.value != 0 ? a.undefined : b.undefined;
    case Opcode::Prmt: return mnemonic.modifiers.empty() ? std::optional(permute(pair, c.value)) : std::nullopt;
    case Opcode::Shf: {
      const uint64_t by = mnemonic.has("clamp") ? std::min<uint64_t>(c.value, 32) : c.value % 32;
      return mnemonic.has("l") ? pair << by >> 32 : pair >> by;
    }
    case Opcode::Bfi: {
      const uint64_t field = lowBitsOf(d.value & 0xff) << c.value % 64;
      return (a.undefined << c.value % 64 & field) | (b.undefined & ~field);
    }
    default: break;
  }
  if (b.undefined != 0) return std::nullopt;
  const uint64_t by = std::min<uint64_t>(b.value, 63);
  const auto wide = static_cast<uint64_t>(extendUndefined(a.undefined, type));
  switch (mnemonic.opcode) {
    case Opcode::Shl: return a.undefined << by;
    case Opcode::Shr: return ptx::isSigned(type) ? static_cast<uint64_t>(static_cast<int64_t>(wide) >> by) : wide >> by;
    case Opcode::Bfe: return extend(wide >> by, c.value & 0xff, ptx::isSigned(type));
    default: return std::nullopt;
  }
}

/// A field of `width` bits, undefined if any of `undefined` is, and `n` such fields from the bottom.
uint64_t fieldAt(unsigned n, unsigned width, uint64_t undefined) {
  return undefined == 0 ? 0 : lowBitsOf(width) << n * width;
}

/// For an instruction on pairs, whose source has halves of `from` bits and whose result has halves of `to`.
uint64_t byHalves(uint64_t undefined, unsigned from, unsigned to) {
  return fieldAt(0, to, undefined & lowBitsOf(from)) | fieldAt(1, to, undefined >> from);
}

uint64_t reversed(uint64_t bits, unsigned width) {
  uint64_t result = 0;
  for (unsigned n = 0; n < width; ++n) result |= (bits >> n & 1) << (width - 1 - n);
  return result;
}

/// The bits in which the rows of the table that the sources could choose disagree.
uint64_t lookedUp(const std::array<KnownBits, 4>& sources) {
  std::array<uint64_t, 2> mayBe{};
  for (unsigned row = 0; row < 8; ++row) {
    uint64_t fits = ~uint64_t{0};
    for (unsigned n = 0; n < 3; ++n) fits &= (row >> (2 - n) & 1) != 0 ? sources[n].mayBeOne() : sources[n].mayBeZero();
    mayBe[sources[3].value >> row & 1] |= fits;
  }
  return mayBe[0] & mayBe[1];
}

/// Zero times any integer is zero. With floats that is not so, since the other may be a NaN.
bool isProductDefined(KnownBits a, KnownBits b, uint64_t field) {
  return ((a.undefined | b.undefined) & field) == 0 || (a.mayBeOne() & field) == 0 || (b.mayBeOne() & field) == 0;
}

/// Whether the defined bits of integer sources settle the whole result.
bool isSettled(const ptx::Mnemonic& mnemonic, const std::array<KnownBits, 4>& sources) {
  const auto [a, b, c, d] = sources;
  const ptx::Type type = mnemonic.types[0];
  const uint64_t all = lowBitsOf(ptx::bitsOf(type));
  if (ptx::isFloat(type) || c.undefined != 0) return false;
  switch (mnemonic.opcode) {
    case Opcode::Mul:
    case Opcode::Mad: return isProductDefined(a, b, all);
    case Opcode::Dp4a:
      return std::ranges::all_of(std::array{0, 8, 16, 24}, [&](int at) {
        return isProductDefined(sources[0], sources[1], uint64_t{0xff} << at);
      });
    case Opcode::Clz:
    case Opcode::Bfind: return !ptx::isSigned(type) && (~a.mayBeZero() & all) > a.undefined;
    case Opcode::Setp:
      return (mnemonic.has("eq") || mnemonic.has("ne")) &&
             ((a.value ^ b.value) & ~(a.undefined | b.undefined) & all) != 0;
    default: return false;
  }
}

}  // namespace

WideBits extendUndefined(WideBits bits, ptx::Type type) {
  return type == ptx::Type::B128 ? bits : extend(static_cast<uint64_t>(bits), ptx::bitsOf(type), ptx::isSigned(type));
}

std::optional<uint64_t> movedUndefined(const ptx::Instruction& instruction, const std::array<KnownBits, 4>& sources) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.types.empty()) return std::nullopt;
  const KnownBits a = sources[0];
  const KnownBits b = sources[1];
  switch (mnemonic.opcode) {
    case Opcode::Cvta: return a.undefined;
    case Opcode::And: return (a.undefined & (b.undefined | b.value)) | (b.undefined & a.value);
    case Opcode::Or: return (a.undefined & (b.undefined | ~b.value)) | (b.undefined & ~a.value);
    case Opcode::Cvt:
      if (mnemonic.types.size() != 2 || !mnemonic.modifiers.empty() ||
          std::ranges::any_of(mnemonic.types, ptx::isFloat))
        return std::nullopt;
      return static_cast<uint64_t>(extendUndefined(extendUndefined(a.undefined, mnemonic.types[1]), mnemonic.types[0]));
    default: return steered(instruction, sources);
  }
}

uint64_t computedUndefined(const ptx::Mnemonic& mnemonic, const std::array<KnownBits, 4>& sources, uint64_t undefined) {
  constexpr uint64_t kWhole = ~uint64_t{0};
  if (mnemonic.types.empty()) return undefined == 0 ? 0 : kWhole;
  if (undefined == 0 || isSettled(mnemonic, sources)) return 0;
  const auto [a, b, c, d] = sources;
  const unsigned width = ptx::bitsOf(mnemonic.types.front());
  const ptx::Type from = mnemonic.types.back();
  const unsigned half = ptx::bitsOf(from) / 2;
  switch (mnemonic.opcode) {
    case Opcode::Xor:
    case Opcode::Not: return undefined;
    case Opcode::Lop3: return lookedUp(sources);
    case Opcode::Brev: return reversed(undefined, width);
    case Opcode::CvtPack:
      return fieldAt(0, width, b.undefined) | fieldAt(1, width, a.undefined) | c.undefined << 2 * width;
    case Opcode::Cvt:
      if (!ptx::isPacked(mnemonic.types.front())) return kWhole;
      if (ptx::isPacked(from)) return byHalves(undefined, half, width / 2);
      return fieldAt(0, width / 2, b.undefined) | fieldAt(1, width / 2, a.undefined);
    case Opcode::Setp: return ptx::isPacked(from) && c.undefined == 0 ? byHalves(undefined, half, 1) : kWhole;
    case Opcode::Set: return ptx::isPacked(from) && c.undefined == 0 ? byHalves(undefined, half, half) : kWhole;
    default: return ptx::isPacked(from) ? byHalves(undefined, half, half) : kWhole;
  }
}

}  // namespace cudaemu::emulator
