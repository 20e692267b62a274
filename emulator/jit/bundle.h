#pragma once

#include "emulator/jit/access_form.h"

// Which companions of an access can share its note for the screen. `later` are the candidates, in order.

namespace cudaemu::emulator::jit {

/// Accesses to neighbouring bytes of global memory, such as the fields of a structure. Between barriers their order
/// does not bear on whether they race, so all are noted before the first.
struct Bundle {
  static constexpr unsigned kReads = 0;
  static constexpr unsigned kWrites = 1;

  /// It spans at most `widest` bytes, and at most 64.
  Bundle(const Plan& plan, uint32_t position, std::span<const uint32_t> later, int64_t widest);
  unsigned span() const { return static_cast<unsigned>(std::bit_width(bytes[kReads] | bytes[kWrites])); }

  int64_t displacement;
  std::array<uint64_t, 2> bytes{};  ///< Counted from the displacement.
  std::array<uint32_t, 2> sites{};  ///< The last to add to each.
  std::vector<uint32_t> others;     ///< Positions.
};

/// Loads of shared memory that follow one another at even steps. There the order of notes matters.
struct Repeats {
  Repeats(const Plan& plan, uint32_t position, std::span<const uint32_t> later);

  int32_t step = 0;
  std::vector<uint32_t> others;
};

}  // namespace cudaemu::emulator::jit
