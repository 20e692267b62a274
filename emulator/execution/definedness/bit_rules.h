#pragma once

#include <array>
#include <optional>

#include "ptx/ir/ir.h"

namespace cudaemu::emulator {

constexpr uint64_t lowBitsOf(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

/// Enough for any register.
__extension__ using WideBits = unsigned __int128;
inline constexpr WideBits kAllBits = ~WideBits{0};

/// One lane's source operand.
struct KnownBits {
  uint64_t value = 0;
  uint64_t undefined = 0;

  uint64_t mayBeOne() const { return value | undefined; }
  uint64_t mayBeZero() const { return ~value | undefined; }
};

/// Widens the undefined bits of a `type` as its value would be widened.
WideBits extendUndefined(WideBits bits, ptx::Type type);

/// The undefined bits of the result of an instruction that only moves, masks or chooses bits. Nothing if it computes.
std::optional<uint64_t> movedUndefined(const ptx::Instruction& instruction, const std::array<KnownBits, 4>& sources);

/// Likewise if it computes, from sources that have `undefined` between them. Mostly that spoils all of the result. Of
/// two predicates, the second has bit 1.
uint64_t computedUndefined(const ptx::Mnemonic& mnemonic, const std::array<KnownBits, 4>& sources, uint64_t undefined);

}  // namespace cudaemu::emulator
