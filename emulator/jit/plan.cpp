// The control flow of a Plan. `plan_values.cpp` has what it knows of values, and `plan_choices.cpp` its guesses.

#include "emulator/jit/plan.h"

#include <algorithm>
#include <set>

#include "emulator/execution/control_ops.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::BlockId;
using ptx::Opcode;

Treatment treatmentOf(const Site& site, std::span<const Op> ops) {
  const ptx::Instruction& instruction = *site.instruction;
  if (std::ranges::count(ops, &failUnsupported, &Op::run) != 0) return Treatment::Leave;
  switch (instruction.opcode()) {
    case Opcode::Bra: return Treatment::Jump;
    case Opcode::Ret:
    case Opcode::Exit: return Treatment::Exit;
    case Opcode::BarSync: {
      const ptx::Operand& id = instruction.operands[0];
      const bool isPlain = instruction.operands.size() == 1 && id.is(ptx::Operand::Kind::Integer) && id.value == 0;
      return isPlain && !instruction.isGuarded() && (site.synchronisation | site.execution) == 0 ? Treatment::Barrier
                                                                                                 : Treatment::Leave;
    }
    case Opcode::BarWarpSync:
    case Opcode::Shfl:
    case Opcode::Vote:
    case Opcode::Match:
    case Opcode::Redux:
    case Opcode::Elect:
    case Opcode::Ldmatrix:
    case Opcode::Stmatrix:
    case Opcode::Movmatrix:
    case Opcode::Mma:
    case Opcode::WgmmaCommitGroup:
    case Opcode::WgmmaFence:
    case Opcode::WgmmaMmaAsync:
    case Opcode::WmmaLoad:
    case Opcode::WmmaMma:
    case Opcode::WmmaStore: return Treatment::Converged;
    default: return instruction.hasEffect(ptx::kJumps | ptx::kSuspends) ? Treatment::Leave : Treatment::Ordinary;
  }
}

}  // namespace

Plan::Plan(const Program& decoded, Dim3 blockShape, bool byThread)
    : program(decoded),
      code(decoded.kernel->entry().code),
      block(blockShape),
      cfg(code),
      liveness(code, cfg),
      isByThread(byThread),
      hasFixedFrame(decoded.kernel->entry().frameBytes <= Kernel::kMaxFrameBytes &&
                    std::ranges::count(code.instructions, Opcode::Alloca, &ptx::Instruction::opcode) == 0),
      waiting_(cfg.blocks.size()),
      shapes_(code.registerTypes.size()) {
  findTreatments();
  findEntries();
  findThreadShapes();
  // Varying values make branches diverge, and divergence makes values vary. A register that is read before any write
  // has no shape at the first fixed point.
  for (bool isSettled = false; !isSettled;) {
    while (static_cast<int>(spreadShapes()) + static_cast<int>(spreadWaiting()) != 0) {
    }
    isSettled = true;
    for (const ptx::RegisterId id : liveness.liveIn(0)) {
      if (shapes_[id].kind != Shape::Kind::Unset) continue;
      shapes_[id] = isByThread ? Shape::flat(std::max(ptx::bitsOf(code.registerTypes[id]), 32U)) : Shape::varying();
      isSettled = false;
    }
  }
  for (auto id = static_cast<BlockId>(cfg.blocks.size()); id-- > 0 && firstAfterLoss_ != ptx::kNone;) {
    for (const BlockId to : cfg.blocks[id].successors) {
      if (id + 1 >= firstAfterLoss_) firstAfterLoss_ = std::min(firstAfterLoss_, to);
    }
  }
  findFrameRegisters();
  for (Handover& arrival : arrivals_) keepHeld(arrival.live);
  findCanonical();
  findAnchors();
  chooseFloatMode();
}

void Plan::keepHeld(std::vector<ptx::RegisterId>& registers) const {
  std::erase_if(registers, [&](ptx::RegisterId id) { return slot(id).isConstant() || livesInFrame_[id]; });
}

void Plan::findTreatments() {
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    const size_t end = position + 1 < program.sites.size() ? site(position + 1).firstOp : program.ops.size();
    treatments_.push_back(
        treatmentOf(site(position), std::span(program.ops).first(end).subspan(site(position).firstOp)));
    const bool continuesBlock = position != cfg.blocks[cfg.blockAt[position]].begin;
    followsBarrier_.push_back(continuesBlock &&
                              (followsBarrier_.back() || treatments_[position - 1] == Treatment::Barrier));
  }
}

void Plan::findEntries() {
  const auto add = [&](uint32_t position) {
    if (!entryAt_.try_emplace(position, entries.size()).second) return;
    entries.push_back(position);
    arrivals_.push_back({position - 1, {}, liveness.liveBefore(position)});
  };
  add(0);
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    if (treatments_[position] == Treatment::Barrier) add(position + 1);
  }
  firstLoopEntry_ = static_cast<uint32_t>(entries.size());
  for (BlockId id = 0; id < cfg.blocks.size(); ++id) {
    if (std::ranges::any_of(cfg.blocks[id].predecessors, [&](BlockId from) { return from >= id; }))
      add(cfg.blocks[id].begin);
  }
}

uint32_t Plan::entryAt(uint32_t position) const {
  const auto found = entryAt_.find(position);
  return found == entryAt_.end() ? ptx::kNone : found->second;
}

std::optional<Mask> Plan::lanesAt(uint32_t entry) const {
  const bool keepsAll = entry == 0 || (!isLoopEntry(entry) && cfg.blockAt[entries[entry] - 1] < firstAfterLoss_);
  return keepsAll && block.volume() % kWarpSize == 0 ? std::optional(kAllLanes) : std::nullopt;
}

bool Plan::onlyExits(BlockId id) const {
  const uint32_t first = cfg.blocks[id].begin;
  return treatments_[first] == Treatment::Exit && !code.instructions[first].isGuarded() && !site(first).isTallied();
}

BlockId Plan::targetOf(const ptx::Instruction& branch) const {
  return cfg.blockAt[code.labels[branch.operands[0].index].position];
}

const std::vector<BlockId>& Plan::waitingAt(uint32_t position) const {
  static const auto& none = *new std::vector<BlockId>;
  return followsBarrier_[position] ? none : waiting_[cfg.blockAt[position]];
}

/// Whichever block runs next, the lanes bound for later ones wait while it does.
bool Plan::spreadWaiting() {
  bool changed = false;
  const auto follow = [&](std::set<BlockId> pending, std::optional<BlockId> certain) {
    if (certain) pending.insert(*certain);
    for (auto next = pending.begin(); next != pending.end() && (!certain || *next <= *certain); ++next) {
      std::vector<BlockId> merged;
      std::set_union(waiting_[*next].begin(), waiting_[*next].end(), std::next(next), pending.end(),
                     std::back_inserter(merged));
      changed |= merged.size() != waiting_[*next].size();
      waiting_[*next] = std::move(merged);
    }
  };
  for (BlockId id = 0; id < cfg.blocks.size(); ++id) {
    const uint32_t last = cfg.blocks[id].end - 1;
    std::set<BlockId> pending;
    if (treatments_[last] != Treatment::Barrier) pending.insert(waitingAt(last).begin(), waitingAt(last).end());
    const ptx::Instruction& instruction = code.instructions[last];
    const bool diverges =
        instruction.hasEffect(ptx::kJumps) && instruction.isGuarded() && shapes_[instruction.guard].isVarying();
    std::vector<BlockId> targets = cfg.blocks[id].successors;
    const bool exits =
        std::erase_if(targets, [&](BlockId to) { return onlyExits(to); }) != 0 || treatments_[last] == Treatment::Exit;
    if (exits) follow(pending, std::nullopt);
    if (exits && (diverges || !pending.empty())) firstAfterLoss_ = std::min(firstAfterLoss_, id + 1);
    if (diverges) pending.insert(targets.begin(), targets.end());
    for (const BlockId to : targets) {
      std::set<BlockId> others = pending;
      // If no lane takes an earlier target, that target does not run.
      if (diverges) std::erase_if(others, [&](BlockId other) { return other < to && other <= id; });
      follow(std::move(others), to);
    }
  }
  return changed;
}

bool Plan::mustBlend(uint32_t position, ptx::RegisterId id) const {
  if (code.instructions[position].isGuarded()) return true;
  return std::ranges::any_of(waitingAt(position),
                             [&](BlockId at) { return std::ranges::binary_search(liveness.liveIn(at), id); });
}

const Handover& Plan::handover(uint32_t number) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, isNew] = handovers_.try_emplace(number);
  Handover& point = entry->second;
  if (!isNew) return point;
  point.position = (number + 1) / 2;
  point.hasBegun = number % 2 == 0;
  point.waiting = waitingAt(number / 2);
  point.live = liveness.liveBefore(point.position);
  for (const BlockId at : point.waiting)
    point.live.insert(point.live.end(), liveness.liveIn(at).begin(), liveness.liveIn(at).end());
  std::ranges::sort(point.live);
  point.live.erase(std::ranges::unique(point.live).begin(), point.live.end());
  keepHeld(point.live);
  return point;
}

}  // namespace cudaemu::emulator::jit
