#include "emulator/jit/reach.h"

namespace cudaemu::emulator::jit {

Reach::Reach(const Plan& plan, uint32_t unit) {
  std::vector<uint32_t> pending;
  const auto isWithin = [&](ptx::BlockId block) { return !plan.isCut() || plan.sectionOf(block) == unit; };
  const auto add = [&](ptx::BlockId block) {
    if (isWithin(block) && !plan.onlyExits(block) && blocks.insert(block).second)
      pending.push_back(plan.cfg.blocks[block].begin);
  };
  for (uint32_t entry = 0; entry < plan.entries.size(); ++entry) {
    if (plan.unitOf(entry) != unit) continue;
    entries.push_back(entry);
    const uint32_t position = plan.entries[entry];
    plan.isDoor(entry) ? add(plan.cfg.blockAt[position]) : pending.push_back(position);
  }
  for (const ptx::BlockId block : plan.doors) {
    if (!isWithin(block)) continue;
    doors.push_back(block);
    add(block);
  }
  while (!pending.empty()) {
    uint32_t position = pending.back();
    pending.pop_back();
    const ptx::BasicBlock& block = plan.cfg.blocks[plan.cfg.blockAt[position]];
    bool stops = false;
    for (; position < block.end && !stops; ++position) {
      positions.push_back(position);
      stops = plan.treatment(position) == Treatment::Barrier || plan.treatment(position) == Treatment::Leave;
    }
    if (stops) continue;
    for (const ptx::BlockId next : block.successors) add(next);
    // Another section may have left lanes waiting there.
    for (const ptx::BlockId next : plan.waitingAt(block.end - 1)) {
      if (plan.isCut()) add(next);
    }
  }
}

}  // namespace cudaemu::emulator::jit
