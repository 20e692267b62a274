#pragma once

#include "ptx/ir/cfg.h"

namespace cudaemu::ptx {

/// Which registers hold a value that one thread may yet read.
class Liveness {
 public:
  Liveness(const Function& function, const ControlFlowGraph& cfg);

  /// In ascending order.
  const std::vector<RegisterId>& liveIn(BlockId block) const { return liveIn_[block]; }
  /// Those live just before the instruction at `position`, in ascending order.
  std::vector<RegisterId> liveBefore(uint32_t position) const;

 private:
  const Function& function_;
  const ControlFlowGraph& cfg_;
  std::vector<std::vector<RegisterId>> liveIn_;
};

}  // namespace cudaemu::ptx
