#pragma once

#include <array>
#include <optional>

#include "ptx/ir/ir.h"

namespace cudaemu::emulator {

constexpr uint64_t lowBitsOf(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

/// One lane's source operand.
struct KnownBits {
  uint64_t value = 0;
  uint64_t undefined = 0;
};

/// Widens the undefined bits of a `type` as its value would be widened.
uint64_t extendUndefined(uint64_t bits, ptx::Type type);

/// The undefined bits of the result of an instruction that only moves, masks or chooses bits. Nothing if it computes,
/// which makes all of its result undefined.
std::optional<uint64_t> movedUndefined(const ptx::Instruction& instruction, const std::array<KnownBits, 4>& sources);

}  // namespace cudaemu::emulator
