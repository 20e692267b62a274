#pragma once

#include "emulator/jit/llvm/emitter.h"

namespace cudaemu::emulator::jit {

/// Neighbouring f64 instructions that compute as the CPU does. That differs from a GPU only in which NaN is passed on,
/// and choosing that takes several times as long as the arithmetic. A NaN reaches the run's last results, so only those
/// are tested. If there is one, the warp goes back to the interpreter at the start of the run.
class DoubleRun {
 public:
  explicit DoubleRun(Emitter& emitter) : e_(emitter) {}

  /// Around each instruction of a block.
  void before();
  void after();

 private:
  bool canJoin(uint32_t position) const;

  Emitter& e_;
  uint32_t end_ = 0;
  std::vector<ptx::RegisterId> lastResults_;
  llvm::BasicBlock* restart_ = nullptr;
};

}  // namespace cudaemu::emulator::jit
