#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ocelot_like/libraries/common/boxes.h"

namespace cudaemu::python {

/// The elements of a tensor that an operator touches, as `python/cudaemu/native.py` describes them.
struct TensorRanges {
  enum class Use : uint8_t {
    Moved,  ///< Read, but only to be copied, so it need not have been written.
    Input,
    Written,
    Updated,
    Hole,  ///< Written with a copy of unwritten bytes.
  };

  static std::vector<TensorRanges> decode(std::span<const uint64_t> words);

  /// Few boxes that hold those elements and no others. The elements must be in live memory.
  void addBoxes(std::vector<emulator::Computation::Operand>& operands) const;

  Use use;
  const char* argument;
  uint64_t address;
  uint64_t elementBytes;
  /// In elements from `address`: where each selected slice starts. If there is none, the whole is one slice.
  std::span<const uint64_t> starts;
  std::vector<libraries::Dimension> dimensions{};  ///< Of a slice.
};

}  // namespace cudaemu::python
