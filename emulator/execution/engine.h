#pragma once

#include <cstdint>
#include <memory>

// How a faster engine takes warps from the interpreter. It may hand any warp back at any instruction, so it need know
// only what is common.

namespace cudaemu::emulator {

class Block;
class Launch;

/// Serves one resident block, and those that follow it in its place.
class BlockEngine {
 public:
  virtual ~BlockEngine() = default;
  /// Whether it runs the block that is starting from its first instruction. If so, it starts what warps it hands back.
  virtual bool takesStart() = 0;
  /// Whether the interpreter should offer it warps, after barriers and at the heads of loops.
  virtual bool wantsWarps() = 0;
  /// Runs those of `warps` that it can, as far as it can, and hands them back.
  virtual void run(uint32_t warps) = 0;
};

/// Lives while its launch runs.
class LaunchEngine {
 public:
  virtual ~LaunchEngine() = default;
  virtual std::unique_ptr<BlockEngine> attach(Block& block) = 0;
};

class Engine {
 public:
  virtual ~Engine() = default;
  /// Null leaves the launch to the interpreter.
  virtual std::unique_ptr<LaunchEngine> prepare(Launch& launch) = 0;
  /// Whether launches should leave a core to a thread of its own, for now.
  virtual bool needsCore() const = 0;
};

}  // namespace cudaemu::emulator
