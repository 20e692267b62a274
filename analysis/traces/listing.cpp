#include "analysis/traces/listing.h"

#include <algorithm>
#include <utility>

#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "ptx/ir/cfg.h"

namespace cudaemu::analysis::traces {
namespace {

using emulator::Site;
using ptx::BlockId;
using ptx::Opcode;

// MacSim has 1,600 registers.
constexpr uint32_t kRegisters = 1500;
constexpr uint32_t kSpareRegisters = 64;
constexpr size_t kMostSources = 4;
constexpr uint8_t kNoOpVariant = 8;

Opcodes exitOpcodes() { return {"EXIT", "EXIT"}; }

Form barrierAt(uint32_t pc, uint32_t line) {
  return {.opcodes = {"BAR.SYNC", "BAR_SYNC"}, .pc = pc, .line = line, .isBarrier = true};
}

uint32_t pcOf(size_t site) { return kFirstPc + kInstructionBytes * static_cast<uint32_t>(site); }

/// Each block's immediate post-dominator, by the method of Cooper, Harvey and Kennedy. The number after the last
/// block's stands for the function's end.
std::vector<BlockId> postDominators(const ptx::ControlFlowGraph& cfg) {
  const auto end = static_cast<BlockId>(cfg.blocks.size());
  std::vector<BlockId> order{end};
  std::vector<uint32_t> distance(end + 1, ptx::kNone);
  std::vector<BlockId> after(end + 1, end);
  distance[end] = 0;
  const auto reach = [&](BlockId block, BlockId from) {
    if (distance[block] != ptx::kNone) return;
    distance[block] = distance[from] + 1;
    after[block] = from;
    order.push_back(block);
  };
  for (BlockId block = 0; block < end; ++block) {
    if (cfg.blocks[block].successors.empty()) reach(block, end);
  }
  for (size_t n = 1; n < order.size(); ++n) {
    for (const BlockId before : cfg.blocks[order[n]].predecessors) reach(before, order[n]);
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t n = 1; n < order.size(); ++n) {
      BlockId common = after[order[n]];
      for (BlockId other : cfg.blocks[order[n]].successors) {
        while (distance[other] != ptx::kNone && other != common) {
          BlockId& further = distance[other] > distance[common] ? other : common;
          further = after[further];
        }
      }
      changed |= std::exchange(after[order[n]], common) != common;
    }
  }
  return after;
}

class RoutineLister {
 public:
  RoutineLister(const emulator::Program& program, const emulator::DecodedRoutine& routine, uint32_t& registersUsed)
      : program_(program),
        code_(routine.routine->code),
        firstSite_(routine.firstSite),
        cfg_(code_),
        after_(postDominators(cfg_)),
        numbers_(code_.registerTypes.size()) {
    // A record has one destination, so registers that are written together share a number, as a wide one would.
    for (const ptx::Instruction& instruction : code_.instructions) {
      std::vector<ptx::RegisterId> written;
      instruction.collectDefinitions(written);
      for (const ptx::RegisterId id : written) {
        if (numbers_[id] != 0) continue;
        numbers_[id] =
            id == written[0] ? static_cast<uint16_t>(1 + registersUsed++ % kRegisters) : numbers_[written[0]];
      }
    }
  }

  Step stepOf(const Site& site) const {
    const ptx::Instruction& instruction = *site.instruction;
    const Form bare{.pc = pcOf(site.id), .line = ownFrame(*program_.kernel, site).line};
    Step step{.plain = bare};
    if (const std::optional<Transfer> transfer = transferOf(instruction)) {
      step.role = Step::Role::Access;
      step.plain.variant = kNoOpVariant;
      for (unsigned space = 0; space < kSpaces; ++space)
        step.others.push_back(accessForm(site, bare, *transfer, static_cast<Space>(space)));
      return step;
    }
    step.plain.opcodes = opcodesOf(instruction);
    if (step.plain.opcodes.sass != "NOP") addRegisters(step.plain, instruction);
    switch (instruction.opcode()) {
      case Opcode::Bra:
      case Opcode::BrxIdx: addBranch(step, site); break;
      case Opcode::Call: addCall(step.plain, instruction); break;
      case Opcode::Ret:
        if (!code_.isKernel) {
          step.plain.flow = Flow::Return;
          break;
        }
        [[fallthrough]];
      case Opcode::Exit:
      case Opcode::Trap:
      case Opcode::Brkpt:
        step.role = Step::Role::Exit;
        step.plain.opcodes = exitOpcodes();
        break;
      case Opcode::BarSync:
      case Opcode::BarRed:
        step.role = Step::Role::Barrier;
        step.plain.variant = kNoOpVariant;
        step.others.push_back(barrierAt(bare.pc, bare.line));
        break;
      case Opcode::CpAsyncWaitGroup: step.plain.immediate = static_cast<uint32_t>(instruction.operands[0].value); break;
      default: break;
    }
    return step;
  }

 private:
  Form accessForm(const Site& site, Form form, Transfer transfer, Space space) const {
    form.opcodes = opcodesOf(*site.instruction, transfer, space);
    form.transfer = transfer;
    form.space = space;
    const ptx::Space named = site.mnemonic().space();
    const bool isSure = named != ptx::Space::Generic && (space != Space::Constant || named == ptx::Space::Const);
    form.variant = isSure ? 0 : static_cast<uint8_t>(space);
    addRegisters(form, *site.instruction);
    // Accel-Sim counts a load that has no destination twice.
    if (form.destination == 0 && transfer != Transfer::Store)
      form.destination = static_cast<uint16_t>(kRegisters + 1 + site.id % kSpareRegisters);
    return form;
  }

  /// If there are too many sources, the last is kept: a matrix operation has its accumulator there.
  void addRegisters(Form& form, const ptx::Instruction& instruction) const {
    std::vector<ptx::RegisterId> registers;
    instruction.collectDefinitions(registers);
    if (!registers.empty()) form.destination = numbers_[registers[0]];
    registers.clear();
    instruction.collectUses(registers);
    for (const ptx::RegisterId id : registers) {
      if (numbers_[id] == 0 || std::ranges::count(form.sources, numbers_[id]) != 0) continue;
      if (form.sources.size() == kMostSources) form.sources.pop_back();
      form.sources.push_back(numbers_[id]);
    }
  }

  void addBranch(Step& step, const Site& site) const {
    const ptx::Instruction& instruction = *site.instruction;
    step.role = Step::Role::Branch;
    Form& form = step.plain;
    form.flow = instruction.isGuarded() ? Flow::Branch : Flow::Jump;
    if (instruction.opcode() == Opcode::BrxIdx) form.flow = Flow::IndirectJump;
    const std::vector<uint32_t> labels = ptx::branchTargets(code_, instruction);
    if (labels.size() == 1) form.target = pcOf(firstSite_ + code_.labels[labels[0]].position);
    const BlockId meeting = after_[cfg_.blockAt[site.id - firstSite_]];
    form.reconvergence =
        pcOf(firstSite_ + (meeting < cfg_.blocks.size() ? cfg_.blocks[meeting].begin : code_.instructions.size() - 1));
  }

  void addCall(Form& form, const ptx::Instruction& instruction) const {
    const ptx::Operand* callee = emulator::calleeOf(instruction);
    const bool isDirect = callee != nullptr && callee->is(ptx::Operand::Kind::Function);
    form.flow = isDirect ? Flow::Call : Flow::IndirectCall;
    const emulator::Kernel& kernel = *program_.kernel;
    const uint32_t routine = isDirect ? kernel.routineOf(kernel.image().definitionOf(callee->index)) : ptx::kNone;
    if (routine != ptx::kNone) form.target = pcOf(program_.routines[routine].firstSite);
  }

  const emulator::Program& program_;
  const ptx::Function& code_;
  uint32_t firstSite_;
  ptx::ControlFlowGraph cfg_;
  std::vector<BlockId> after_;
  std::vector<uint16_t> numbers_;  ///< By register; 0 for one that is never written.
};

}  // namespace

Listing::Listing(const emulator::Program& program, const std::function<void(Form&)>& prepare)
    : exit{exitOpcodes(), pcOf(program.sites.size())},
      barrier(barrierAt(pcOf(program.sites.size() + 1), 0)),
      nothing{{}, pcOf(program.sites.size() + 2)} {
  uint32_t registersUsed = 0;
  for (const emulator::DecodedRoutine& routine : program.routines) {
    const RoutineLister lister(program, routine, registersUsed);
    for (const Site& site :
         std::span(program.sites).subspan(routine.firstSite, routine.routine->code.instructions.size())) {
      Step& step = steps.emplace_back(lister.stepOf(site));
      prepare(step.plain);
      std::ranges::for_each(step.others, prepare);
    }
  }
  for (Form* form : {&exit, &barrier, &nothing}) prepare(*form);
}

}  // namespace cudaemu::analysis::traces
