#include "ptx/passes/liveness.h"

#include <set>

namespace cudaemu::ptx {
namespace {

/// A guarded instruction may leave its destination as it was, so it ends no value's life.
void collectKills(const Instruction& instruction, std::vector<RegisterId>& kills) {
  kills.clear();
  if (!instruction.isGuarded()) instruction.collectDefinitions(kills);
}

void collectReads(const Function& function, const Instruction& instruction, std::vector<RegisterId>& reads) {
  reads.clear();
  instruction.collectUses(reads);
  if (instruction.opcode() != Opcode::Ret) return;
  for (const Operand& result : function.returns) {
    if (result.is(Operand::Kind::Register)) reads.push_back(result.index);
  }
}

}  // namespace

Liveness::Liveness(const Function& function, const ControlFlowGraph& cfg)
    : function_(function), cfg_(cfg), liveIn_(cfg.blocks.size()) {
  const size_t count = function.registerTypes.size();
  std::vector<std::vector<BlockId>> readFirstIn(count);
  std::vector<std::vector<BlockId>> killedIn(count);
  const auto endsWith = [](const std::vector<BlockId>& blocks, BlockId block) {
    return !blocks.empty() && blocks.back() == block;
  };
  std::vector<RegisterId> registers;
  for (uint32_t position = 0; position < function.instructions.size(); ++position) {
    const BlockId block = cfg.blockAt[position];
    collectReads(function, function.instructions[position], registers);
    for (const RegisterId id : registers) {
      if (!endsWith(killedIn[id], block) && !endsWith(readFirstIn[id], block)) readFirstIn[id].push_back(block);
    }
    collectKills(function.instructions[position], registers);
    for (const RegisterId id : registers) killedIn[id].push_back(block);
  }

  // One register at a time, walk back from its reads. The cost is the size of the answer.
  std::vector<RegisterId> killing(cfg.blocks.size(), kNone);
  for (RegisterId id = 0; id < count; ++id) {
    for (const BlockId block : killedIn[id]) killing[block] = id;
    for (std::vector<BlockId>& pending = readFirstIn[id]; !pending.empty();) {
      const BlockId block = pending.back();
      pending.pop_back();
      if (endsWith(liveIn_[block], id)) continue;
      liveIn_[block].push_back(id);
      for (const BlockId from : cfg.blocks[block].predecessors) {
        if (killing[from] != id) pending.push_back(from);
      }
    }
  }
}

std::vector<RegisterId> Liveness::liveBefore(uint32_t position) const {
  const BasicBlock& block = cfg_.blocks[cfg_.blockAt[position]];
  std::set<RegisterId> live;
  for (const BlockId next : block.successors) live.insert(liveIn_[next].begin(), liveIn_[next].end());
  std::vector<RegisterId> registers;
  for (uint32_t at = block.end; at-- > position;) {
    collectKills(function_.instructions[at], registers);
    for (const RegisterId id : registers) live.erase(id);
    collectReads(function_, function_.instructions[at], registers);
    live.insert(registers.begin(), registers.end());
  }
  return {live.begin(), live.end()};
}

}  // namespace cudaemu::ptx
