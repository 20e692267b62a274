#pragma once

#include <atomic>

#include "emulator/jit/interface.h"
#include "emulator/jit/plan.h"

namespace cudaemu::emulator::jit {

/// The code that there is so far for a kernel, or for a function that it calls and does not inline.
struct CompiledRoutine {
  struct Unit {
    std::atomic<Region> region = nullptr;
    std::atomic<uint32_t> misses = 0;  ///< How often a warp stood here with no code to enter.
  };

  Region regionOf(uint32_t unit) const { return units[unit].region.load(std::memory_order_acquire); }

  std::atomic<uint32_t> misses = 0;  ///< How often it was called while it had no plan.
  /// Set once, after the fields below.
  std::atomic<bool> isPlanned = false;
  std::unique_ptr<const Plan> plan;
  std::vector<Unit> units;
};

/// The code that there is so far for one program and one shape of block.
struct CompiledKernel {
  CompiledKernel(std::shared_ptr<const Program> decoded, Dim3 shape)
      : program(std::move(decoded)), block(shape), routines(program->routines.size() + 1) {}

  /// Among `routines`: a second form of the kernel's own, which follows taint. Only a launch on trial can use it.
  uint32_t tainting() const { return static_cast<uint32_t>(program->routines.size()); }

  const std::shared_ptr<const Program> program;
  const Dim3 block;
  std::atomic<int64_t> nanosecondsRun = 0;
  std::atomic<bool> isRequested = false;
  std::atomic<bool> hasUsedTaint = false;  ///< Then that form would only fail trials.
  std::vector<CompiledRoutine> routines;   ///< In the program's order, so the kernel's own comes first.
};

}  // namespace cudaemu::emulator::jit
