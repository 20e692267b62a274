#pragma once

#include "emulator/program/program.h"
#include "ptx/passes/liveness.h"

namespace cudaemu::emulator {

/// What a stepped warp needs to know of a function's control and data flow.
struct Flow {
  Flow(const Kernel& kernel, const ptx::Function& code);

  ptx::ControlFlowGraph cfg;
  ptx::Liveness liveness;
  /// By position: whether it touches memory or other threads, or has a say in what does. The counters and clocks with
  /// which a waiting loop only backs off have none.
  std::vector<bool> matters;
};

/// Whether it touches memory or other threads, or leaves its function.
bool hasOutsideEffect(const ptx::Instruction& instruction);

const Flow& flowOf(const Program& program, const DecodedRoutine& routine);

}  // namespace cudaemu::emulator
