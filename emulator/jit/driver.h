#pragma once

#include "emulator/execution/engine.h"
#include "emulator/jit/compiled_kernel.h"
#include "emulator/jit/coverage.h"

namespace cudaemu::emulator::jit {

/// When a launch's code gets made.
class Tiering {
 public:
  virtual ~Tiering() = default;
  /// Called now and then while there is no plan.
  virtual void poll(unsigned blocksStarted) = 0;
  /// A warp has come to a unit that has no code, or with `ptx::kNone` to a routine that has no plan.
  virtual void miss(uint32_t routine, uint32_t unit) = 0;
  /// What one driver did, as it ends.
  virtual void count(const Coverage& coverage) = 0;
};

/// Runs a block's warps through compiled regions, in step from barrier to barrier, and makes the calls that are not
/// inlined.
std::unique_ptr<BlockEngine> makeDriver(Block& block, CompiledKernel& kernel, Tiering& tiering);

}  // namespace cudaemu::emulator::jit
