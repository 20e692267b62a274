#pragma once

#include <span>
#include <vector>

#include "emulator/scheduling/computation.h"

namespace cudaemu::libraries {

struct Dimension {
  uint64_t size;
  uint64_t pitch;  ///< In bytes.
};

/// Elements of an array with any strides.
struct Slices {
  uint64_t address;
  uint64_t elementBytes;
  std::vector<Dimension> dimensions{};  ///< Of a slice.
  /// In elements from `address`: where each selected slice starts. If there is none, the whole is one slice.
  std::span<const uint64_t> starts{};

  /// Few boxes that hold those elements and no others. The elements must be in live memory.
  void addBoxes(std::vector<emulator::Computation::Operand>& operands, bool isWritten, std::string_view input) const;
};

}  // namespace cudaemu::libraries
