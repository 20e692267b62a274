#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

using BlockId = uint32_t;

struct BasicBlock {
  uint32_t begin = 0;  ///< Instruction positions.
  uint32_t end = 0;
  std::vector<BlockId> successors{};
  std::vector<BlockId> predecessors{};
};

/// A function's basic blocks in the order of its text. Block 0 is the entry.
struct ControlFlowGraph {
  explicit ControlFlowGraph(const Function& function);

  std::vector<BasicBlock> blocks;
  /// By position. A label after the last instruction starts an empty block, so there is an entry for it too.
  std::vector<BlockId> blockAt;
};

/// The labels that a `bra` or `brx.idx` may go to.
std::vector<uint32_t> branchTargets(const Function& function, const Instruction& instruction);

inline bool fallsThrough(const Instruction& instruction) {
  return instruction.isGuarded() || !instruction.hasEffect(kJumps);
}

}  // namespace cudaemu::ptx
