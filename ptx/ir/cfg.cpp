#include "ptx/ir/cfg.h"

#include <algorithm>

namespace cudaemu::ptx {

std::vector<uint32_t> branchTargets(const Function& function, const Instruction& instruction) {
  if (instruction.operands.empty() || !instruction.operands.back().is(Operand::Kind::Label)) return {};
  const uint32_t label = instruction.operands.back().index;
  if (instruction.opcode() == Opcode::Bra) return {label};
  if (instruction.opcode() == Opcode::BrxIdx) return function.labels[label].targets;
  return {};
}

ControlFlowGraph::ControlFlowGraph(const Function& function) {
  const auto& code = function.instructions;
  const auto size = static_cast<uint32_t>(code.size());
  std::vector<bool> starts(size + 1);
  starts[0] = true;
  for (uint32_t position = 0; position < size; ++position) {
    if (!code[position].hasEffect(kJumps)) continue;
    starts[position + 1] = starts[position + 1] || position + 1 < size || code[position].isGuarded();
    for (const uint32_t label : branchTargets(function, code[position])) starts[function.labels[label].position] = true;
  }
  for (uint32_t position = 0; position <= size; ++position) {
    if (starts[position]) blocks.push_back({position});
    blocks.back().end = std::min(position + 1, size);
    blockAt.push_back(static_cast<BlockId>(blocks.size() - 1));
  }
  for (BlockId id = 0; id < blocks.size(); ++id) {
    const auto link = [&](BlockId to) {
      if (std::ranges::count(blocks[id].successors, to) != 0) return;
      blocks[id].successors.push_back(to);
      blocks[to].predecessors.push_back(id);
    };
    if (blocks[id].begin == blocks[id].end) continue;
    const Instruction& last = code[blocks[id].end - 1];
    if (fallsThrough(last) && id + 1 < blocks.size()) link(id + 1);
    for (const uint32_t label : branchTargets(function, last)) link(blockAt[function.labels[label].position]);
  }
}

}  // namespace cudaemu::ptx
