// The control flow of a Plan. `plan_values.cpp` has what it knows of values, and `plan_choices.cpp` its guesses.

#include "emulator/jit/plan.h"

#include <algorithm>
#include <set>

#include "emulator/jit/interface.h"
#include "emulator/jit/sites.h"
#include "emulator/program/register_map.h"

namespace cudaemu::emulator::jit {

using ptx::BlockId;
using ptx::Opcode;

Plan::Plan(const Program& decoded, const DecodedRoutine& root, Dim3 blockShape, bool byThread)
    : program(decoded),
      flat(decoded, root),
      block(blockShape),
      cfg(code),
      liveness(code, cfg),
      isByThread(byThread),
      isKernel(root.routine->code.isKernel),
      waiting_(cfg.blocks.size()),
      shapes_(code.registerTypes.size()),
      crossesBlocks_(code.registerTypes.size()) {
  for (BlockId id = 0; id < cfg.blocks.size(); ++id) {
    for (const ptx::RegisterId live : liveness.liveIn(id)) crossesBlocks_[live] = true;
  }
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
  for (size_t entry = 0; entry < entries.size(); ++entry) keepHeld(arrivals_[entry].live, entries[entry]);
  findCanonical();
  findAnchors();
  chooseFloatMode();
  if (!isByThread) cutIntoSections();
}

/// An odd number of cache lines, so that the warps' states do not fight over the same sets.
size_t Plan::taintOffset() const { return (sizeof(WarpState) + flat.registerBytes) | 64; }

/// A callee's register that is read before any write looks live outside its call, where its slot is another's.
void Plan::keepHeld(std::vector<ptx::RegisterId>& registers, uint32_t position) const {
  std::erase_if(registers, [&](ptx::RegisterId id) {
    return slot(id).isConstant() || livesInFrame_[id] || !flat.encloses(flat.owners[id], instanceAt(position));
  });
}

Treatment Plan::treatmentAt(uint32_t position) const {
  const ptx::Instruction& instruction = code.instructions[position];
  const Site& here = site(position);
  std::vector<ptx::RegisterId> registers;
  instruction.collectUses(registers);
  instruction.collectDefinitions(registers);
  const auto isQuad = [&](ptx::RegisterId id) { return widthOf(code.registerTypes[id]) == Width::Quad; };
  if ((flat.sources[position].isFirst && isUnsupported(program, here)) || std::ranges::any_of(registers, isQuad))
    return Treatment::Leave;
  switch (instruction.opcode()) {
    case Opcode::Bra: return Treatment::Jump;
    case Opcode::Ret: return Treatment::Exit;
    case Opcode::Exit: return isKernel ? Treatment::Exit : Treatment::Leave;
    case Opcode::Call:
      if (instruction.isGuarded() || here.execution != 0 || isByThread) return Treatment::Leave;
      return callsBuiltin(program, here) ? Treatment::Ordinary : Treatment::Call;
    case Opcode::BarSync: {
      const ptx::Operand& id = instruction.operands[0];
      const bool isPlain = instruction.operands.size() == 1 && id.is(ptx::Operand::Kind::Integer) && id.value == 0;
      const bool isWatched = (here.synchronisation | here.execution) != 0;
      return isKernel && isPlain && !instruction.isGuarded() && !isWatched ? Treatment::Barrier : Treatment::Leave;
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
    case Opcode::Tcgen05Ld:
    case Opcode::Tcgen05St:
    case Opcode::Tcgen05WaitLd:
    case Opcode::Tcgen05WaitSt:
    case Opcode::WgmmaCommitGroup:
    case Opcode::WgmmaFence:
    case Opcode::WgmmaMmaAsync:
    case Opcode::WmmaLoad:
    case Opcode::WmmaMma:
    case Opcode::WmmaStore: return Treatment::Converged;
    default: return instruction.hasEffect(ptx::kJumps | ptx::kSuspends) ? Treatment::Leave : Treatment::Ordinary;
  }
}

void Plan::findTreatments() {
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    treatments_.push_back(treatmentAt(position));
    const bool continuesBlock = position != cfg.blocks[cfg.blockAt[position]].begin;
    followsBarrier_.push_back(continuesBlock &&
                              (followsBarrier_.back() || treatments_[position - 1] == Treatment::Barrier));
  }
  movesLocalMemory = !flat.hasFixedFrame || std::ranges::count(treatments_, Treatment::Call) != 0;
}

void Plan::findEntries() {
  std::map<uint32_t, uint32_t> known;
  const auto add = [&](uint32_t position) {
    const auto [entry, isNew] = known.try_emplace(position, entries.size());
    if (isNew) {
      entryAt_.try_emplace({instanceAt(position), site(position).id}, entries.size());
      entries.push_back(position);
      arrivals_.push_back({position - 1, {}, liveness.liveBefore(position)});
    }
    return entry->second;
  };
  add(0);
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    if (treatments_[position] == Treatment::Barrier) entryAfter_[position] = add(position + 1);
  }
  firstLoopEntry_ = static_cast<uint32_t>(entries.size());
  for (BlockId id = 0; isKernel && id < cfg.blocks.size(); ++id) {
    // Threads that wait for their turn must not be in a callee, whose room the running one uses for others.
    if (isByThread && instanceAt(cfg.blocks[id].begin) != 0) continue;
    if (std::ranges::any_of(cfg.blocks[id].predecessors, [&](BlockId from) { return from >= id; }))
      add(cfg.blocks[id].begin);
  }
}

uint32_t Plan::entryAt(uint32_t instance, uint32_t site) const {
  const auto found = entryAt_.find({instance, site});
  return found == entryAt_.end() ? ptx::kNone : found->second;
}

std::optional<Mask> Plan::lanesAt(uint32_t entry) const {
  const bool keepsAll = entry == 0 || (!isLoopEntry(entry) && cfg.blockAt[entries[entry] - 1] < firstAfterLoss_);
  return isKernel && keepsAll && block.volume() % kWarpSize == 0 ? std::optional(kAllLanes) : std::nullopt;
}

bool Plan::onlyExits(BlockId id) const {
  const uint32_t first = cfg.blocks[id].begin;
  return treatments_[first] == Treatment::Exit && !code.instructions[first].isGuarded() && !isTallied(first);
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
  keepHeld(point.live, point.position);
  return point;
}

}  // namespace cudaemu::emulator::jit
