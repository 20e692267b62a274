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
  /// A warp stands at a loop's head that has no code.
  virtual void miss(uint32_t entry) = 0;
  /// What one driver did, as it ends.
  virtual void count(const Coverage& coverage) = 0;
};

/// Runs a block's warps through compiled regions, in step from barrier to barrier, and converts their state to and from
/// the interpreter's.
std::unique_ptr<BlockEngine> makeDriver(Block& block, CompiledKernel& kernel, Tiering& tiering);

}  // namespace cudaemu::emulator::jit
