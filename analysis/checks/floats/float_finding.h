#pragma once

#include "analysis/checks/floats/float_code.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {

/// Where a NaN or an infinity was made.
struct FloatOrigin {
  DevicePoint point;
  std::string result;
  std::vector<std::string> operands;
  bool isFromInfinities = false;  ///< It is a NaN, and the infinities were constants or inputs.
};

/// The value has reached global memory, through one lane of a store.
Finding describeFloatException(const FloatCode& code, const FloatOrigin& origin, const emulator::WarpView& warp,
                               const emulator::Access& store, unsigned lane);

}  // namespace cudaemu::analysis
