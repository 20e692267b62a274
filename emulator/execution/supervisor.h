#pragma once

#include "emulator/tool.h"

namespace cudaemu::emulator {

/// Takes a launch one instruction at a time when it chooses, as a debugger does. Unlike a subscription, its choice is
/// made block by block and may change at any moment; the blocks that it leaves alone run at full speed.
class Supervisor {
 public:
  virtual ~Supervisor() = default;

  /// Asked as a block starts, and before each turn of its warps. A stepped block is interpreted, and each of its
  /// accesses reaches the tools before it is made.
  virtual bool wantsSteps(const Block& block) = 0;
  /// Before `warp.active` execute the instruction. `Yield` holds the whole warp until its next turn.
  virtual BlockObserver::Verdict onStep(Warp& warp, const Site& site) = 0;
  /// Whether only one worker should take up the launch from now on.
  virtual bool isSerial() const = 0;
};

}  // namespace cudaemu::emulator
