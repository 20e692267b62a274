#pragma once

#include <atomic>

#include "emulator/jit/interface.h"
#include "emulator/jit/plan.h"

namespace cudaemu::emulator::jit {

/// The code that there is so far for one program and one shape of block.
struct CompiledKernel {
  struct Entry {
    std::atomic<Region> region = nullptr;
    std::atomic<uint32_t> misses = 0;  ///< How often a warp stood here with no code to enter.
  };

  CompiledKernel(std::shared_ptr<const Program> decoded, Dim3 shape) : program(std::move(decoded)), block(shape) {}

  const std::shared_ptr<const Program> program;
  const Dim3 block;
  std::atomic<int64_t> nanosecondsRun = 0;
  std::atomic<bool> isRequested = false;
  /// Set once, after the fields below.
  std::atomic<bool> isPlanned = false;
  std::unique_ptr<const Plan> plan;
  std::vector<Entry> entries;
};

}  // namespace cudaemu::emulator::jit
