#pragma once

#include <string>

#include "emulator/common/lanes.h"

namespace cudaemu::tests {

/// A race-free kernel of arithmetic, branches, loops, calls, barriers, shuffles and accesses of many patterns. Its
/// first argument points to `kOutputWords` words for each thread, and its second to `kInputWords` that it only reads.
struct RandomKernel {
  static constexpr unsigned kOutputWords = 24;
  static constexpr unsigned kInputWords = 4096;

  explicit RandomKernel(uint64_t seed);

  emulator::Dim3 grid;
  emulator::Dim3 block;
  std::string ptx;
};

}  // namespace cudaemu::tests
