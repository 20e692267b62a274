#pragma once

#include <llvm/IR/Function.h>
#include <llvm/IR/PassManager.h>

// Our own passes over LLVM's IR, which follow its usual ones.

namespace cudaemu::emulator::jit {

/// Part of the cache's key, so it must change with what these passes do.
inline constexpr const char* kTidyingVersion = "1";

/// Many values are needed only if a warp leaves, such as the 64-bit addresses of a gather. This computes each where it
/// is used, if that is far rarer than where it stands.
void sinkIntoRareBlocks(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);

/// Selecting and scheduling instructions takes time as the square of a basic block's length.
void splitLongBlocks(llvm::Function& function);

}  // namespace cudaemu::emulator::jit
