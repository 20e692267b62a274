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
  const uint64_t wide = extendUndefined(a.undefined, type);
  switch (mnemonic.opcode) {
    case Opcode::Shl: return a.undefined << by;
    case Opcode::Shr: return ptx::isSigned(type) ? static_cast<uint64_t>(static_cast<int64_t>(wide) >> by) : wide >> by;
    case Opcode::Bfe: return extend(wide >> by, c.value & 0xff, ptx::isSigned(type));
    default: return std::nullopt;
  }
}

}  // namespace

uint64_t extendUndefined(uint64_t bits, ptx::Type type) { return extend(bits, ptx::bitsOf(type), ptx::isSigned(type)); }

std::optional<uint64_t> movedUndefined(const ptx::Instruction& instruction, const std::array<KnownBits, 4>& sources) {
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.types.empty()) return std::nullopt;
  const KnownBits a = sources[0];
  const KnownBits b = sources[1];
  switch (mnemonic.opcode) {
    case Opcode::Mov:
    case Opcode::Cvta: return a.undefined;
    case Opcode::And: return (a.undefined & (b.undefined | b.value)) | (b.undefined & a.value);
    case Opcode::Or: return (a.undefined & (b.undefined | ~b.value)) | (b.undefined & ~a.value);
    case Opcode::Cvt:
      if (mnemonic.types.size() != 2 || !mnemonic.modifiers.empty() ||
          std::ranges::any_of(mnemonic.types, ptx::isFloat))
        return std::nullopt;
      return extendUndefined(extendUndefined(a.undefined, mnemonic.types[1]), mnemonic.types[0]);
    default: return steered(instruction, sources);
  }
}

}  // namespace cudaemu::emulator
