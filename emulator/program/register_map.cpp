#include "emulator/program/register_map.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "ptx/passes/liveness.h"

namespace cudaemu::emulator {
namespace {

struct Life {
  uint32_t first = ptx::kNone;
  uint32_t last = 0;
  bool mustBlend = false;

  void cover(uint32_t position) {
    first = std::min(first, position);
    last = std::max(last, position);
  }
};

/// The start of the outermost loop that can turn while lanes wait at `block`, or else that of `block`.
uint32_t earliestWhileWaiting(const ptx::ControlFlowGraph& cfg, ptx::BlockId block) {
  ptx::BlockId first = block;
  ptx::BlockId head = block;
  for (const ptx::BlockId from : cfg.blocks[block].predecessors) first = std::min(first, from);
  for (ptx::BlockId running = block; running-- > std::min(first, head);) {
    for (const ptx::BlockId to : cfg.blocks[running].successors) {
      if (to <= running && to <= first) head = std::min(head, to);
    }
  }
  return cfg.blocks[head].begin;
}

}  // namespace

Width widthOf(ptx::Type type) {
  if (type == ptx::Type::Pred) return Width::Predicate;
  if (ptx::bitsOf(type) <= 32) return Width::Word;
  return ptx::bitsOf(type) == 64 ? Width::Double : Width::Quad;
}

uint32_t RegisterMap::append(Width width) {
  constexpr uint32_t kLine = 64;
  if (width != Width::Predicate) return std::exchange(bytes, bytes + slotBytes(width));
  if (nextPredicate_ % kLine == 0) nextPredicate_ = std::exchange(bytes, bytes + kLine);
  return std::exchange(nextPredicate_, nextPredicate_ + slotBytes(width));
}

RegisterMap::RegisterMap(const ptx::Function& function, bool pack)
    : slots(function.registerTypes.size()), definitions(slots.size()), uses(slots.size()) {
  std::vector<Life> lives(slots.size());
  std::vector<uint32_t> suspensionsBefore{0};
  std::vector<ptx::RegisterId> registers;
  for (uint32_t position = 0; position < function.instructions.size(); ++position) {
    const ptx::Instruction& instruction = function.instructions[position];
    suspensionsBefore.push_back(suspensionsBefore.back() + (instruction.hasEffect(ptx::kSuspends) ? 1 : 0));
    registers.clear();
    instruction.collectUses(registers);
    const size_t read = registers.size();
    instruction.collectDefinitions(registers);
    for (size_t n = 0; n < registers.size(); ++n) {
      ++(n < read ? uses : definitions)[registers[n]];
      lives[registers[n]].cover(position);
      lives[registers[n]].mustBlend |= n >= read && instruction.isGuarded();
    }
  }

  const ptx::ControlFlowGraph cfg(function);
  const ptx::Liveness liveness(function, cfg);
  for (ptx::BlockId block = 0; block < cfg.blocks.size(); ++block) {
    uint32_t latestEntry = cfg.blocks[block].begin;
    for (const ptx::BlockId from : cfg.blocks[block].predecessors)
      latestEntry = std::max(latestEntry, cfg.blocks[from].end - 1);
    // The JIT moves whole slots, so a waiting lane's value cannot share one with a running lane's.
    const uint32_t earliest = earliestWhileWaiting(cfg, block);
    for (const ptx::RegisterId id : liveness.liveIn(block)) {
      lives[id].mustBlend = true;
      lives[id].cover(earliest);
      lives[id].cover(latestEntry);
    }
  }

  std::vector<ptx::RegisterId> order;
  for (ptx::RegisterId id = 0; id < slots.size(); ++id) {
    if (lives[id].first != ptx::kNone) order.push_back(id);
  }
  std::ranges::stable_sort(order, {}, [&](ptx::RegisterId id) { return lives[id].first; });

  // Lanes wait only at the start of a block or in an instruction that suspends. A value that meets neither is scratch.
  const auto isScratch = [&](const Life& life) {
    return pack && !life.mustBlend && cfg.blockAt[life.first] == cfg.blockAt[life.last] &&
           suspensionsBefore[life.first] == suspensionsBefore[life.last + 1];
  };
  std::array<std::array<std::vector<uint32_t>, 2>, 4> spare;
  const auto spareFor = [&](ptx::RegisterId id) -> auto& {
    return spare[static_cast<size_t>(widthOf(function.registerTypes[id]))][isScratch(lives[id]) ? 1 : 0];
  };
  using Ending = std::pair<uint32_t, ptx::RegisterId>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> endings;
  for (const ptx::RegisterId id : order) {
    // An instruction's results never share with its sources, as it may take several ops.
    for (; pack && !endings.empty() && endings.top().first < lives[id].first; endings.pop()) {
      spareFor(endings.top().second).push_back(slots[endings.top().second].offset());
    }
    auto& offsets = spareFor(id);
    if (offsets.empty()) offsets.push_back(append(widthOf(function.registerTypes[id])));
    slots[id] = {isScratch(lives[id]) ? Slot::Bank::Scratch : Slot::Bank::Registers, offsets.back()};
    offsets.pop_back();
    endings.emplace(lives[id].last, id);
  }
}

}  // namespace cudaemu::emulator
