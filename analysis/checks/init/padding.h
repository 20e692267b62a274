#pragma once

#include <optional>

#include "emulator/tool/operations.h"

namespace cudaemu::analysis {

/// Unwritten bytes of an allocation.
struct Hole {
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// The first hole in the source of a copy that is missing data, and not padding. Padding is the end of each row of a
/// pitched allocation, and a hole of under 16 bytes that recurs at a fixed stride or lies in a small copy.
std::optional<Hole> firstMissingIn(const emulator::Strided& source, const emulator::Box& box);

}  // namespace cudaemu::analysis
