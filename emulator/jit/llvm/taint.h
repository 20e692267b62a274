#pragma once

#include "emulator/jit/llvm/emitter.h"

// For a plan that follows taint. Each register has a mask of the lanes in which any of its bits may be undefined. That
// is coarser than what the interpreter knows, so it can only show that there is nothing to report.

namespace cudaemu::emulator::jit {

/// Comes before the current instruction. It leaves at a use of taint, and otherwise passes it to the results.
void followTaint(Emitter& e);
/// Adds lanes to a result of the current instruction.
void addTaint(Emitter& e, const ptx::Operand& result, llvm::Value* lanes);

}  // namespace cudaemu::emulator::jit
