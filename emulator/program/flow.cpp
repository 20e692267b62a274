#include "emulator/program/flow.h"

#include <algorithm>
#include <map>
#include <set>

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;

bool movesParameter(const ptx::Instruction& instruction) {
  return (instruction.opcode() == Opcode::Ld || instruction.opcode() == Opcode::St) &&
         instruction.mnemonic->space() == ptx::Space::Param;
}

/// In a `-G` build, `__nanosleep` is such a call.
bool callsOnlyToSleep(const Kernel& kernel, const ptx::Instruction& call) {
  if (call.opcode() != Opcode::Call || call.hasDestination()) return false;
  const ptx::Operand* callee = calleeOf(call);
  if (callee == nullptr || !callee->is(ptx::Operand::Kind::Function)) return false;
  const uint32_t routine = kernel.routineOf(callee->index);
  if (routine == ptx::kNone || kernel.routines()[routine].code.instructions.empty()) return false;
  return std::ranges::all_of(kernel.routines()[routine].code.instructions, [](const ptx::Instruction& each) {
    return each.opcode() == Opcode::Nanosleep || each.opcode() == Opcode::Ret || movesParameter(each);
  });
}

std::vector<uint32_t> successorsOf(const ptx::Function& code, uint32_t position) {
  const ptx::Instruction& instruction = code.instructions[position];
  std::vector<uint32_t> next;
  if (instruction.opcode() == Opcode::Bra) {
    for (const uint32_t label : ptx::branchTargets(code, instruction)) next.push_back(code.labels[label].position);
  }
  if (ptx::fallsThrough(instruction)) next.push_back(position + 1);
  return next;
}

/// A branch matters unless all its paths lead, with no loop, to the same next instruction that does.
bool decides(const ptx::Function& code, const std::vector<bool>& matters, uint32_t branch) {
  std::set<uint32_t> ends;
  std::map<uint32_t, unsigned> entries{{branch, 0}};
  for (std::vector pending{branch}; !pending.empty() && ends.size() < 2;) {
    const std::vector<uint32_t> successors = successorsOf(code, pending.back());
    pending.pop_back();
    for (const uint32_t next : successors) {
      if (next == branch) return true;
      if (next >= matters.size() || matters[next]) {
        ends.insert(next);
      } else if (entries[next]++ == 0) {
        pending.push_back(next);
      }
    }
  }
  if (ends.size() != 1) return true;
  size_t peeled = 0;
  for (std::vector ready{branch}; !ready.empty(); ++peeled) {
    const std::vector<uint32_t> successors = successorsOf(code, ready.back());
    ready.pop_back();
    for (const uint32_t next : successors) {
      if (!ends.contains(next) && --entries[next] == 0) ready.push_back(next);
    }
  }
  return peeled != entries.size();
}

}  // namespace

bool hasOutsideEffect(const ptx::Instruction& instruction) {
  return instruction.opcode() != Opcode::Bra && instruction.opcode() != Opcode::Nanosleep &&
         instruction.hasEffect(ptx::kReads | ptx::kWrites | ptx::kJumps | ptx::kSuspends);
}

Flow::Flow(const Kernel& kernel, const ptx::Function& code)
    : cfg(code), liveness(code, cfg), matters(code.instructions.size()) {
  std::vector<std::vector<uint32_t>> definitions(code.registerTypes.size());
  std::vector<uint32_t> pending;
  std::vector<ptx::RegisterId> registers;
  for (uint32_t position = 0; position < matters.size(); ++position) {
    registers.clear();
    code.instructions[position].collectDefinitions(registers);
    for (const ptx::RegisterId id : registers) definitions[id].push_back(position);
    if (callsOnlyToSleep(kernel, code.instructions[position])) {
      const bool hasArgument = !pending.empty() && pending.back() + 1 == position &&
                               code.instructions[position - 1].opcode() == Opcode::St &&
                               movesParameter(code.instructions[position - 1]);
      if (hasArgument) pending.pop_back();
    } else if (hasOutsideEffect(code.instructions[position])) {
      pending.push_back(position);
    }
  }
  while (!pending.empty()) {
    while (!pending.empty()) {
      const uint32_t position = pending.back();
      pending.pop_back();
      matters[position] = true;
      registers.clear();
      code.instructions[position].collectUses(registers);
      for (const ptx::RegisterId id : registers) {
        pending.insert(pending.end(), definitions[id].begin(), definitions[id].end());
        definitions[id].clear();
      }
    }
    for (auto position = static_cast<uint32_t>(matters.size()); position-- > 0;) {
      const ptx::Instruction& instruction = code.instructions[position];
      if (matters[position] || instruction.opcode() != Opcode::Bra || !instruction.isGuarded()) continue;
      matters[position] = decides(code, matters, position);
      if (matters[position]) pending.push_back(position);
    }
  }
}

const Flow& flowOf(const Program& program, const DecodedRoutine& routine) {
  const std::scoped_lock lock(program.flowMutex);
  program.flows.resize(program.routines.size());
  std::shared_ptr<const Flow>& flow = program.flows[static_cast<size_t>(&routine - program.routines.data())];
  if (!flow) flow = std::make_shared<const Flow>(*program.kernel, routine.routine->code);
  return *flow;
}

}  // namespace cudaemu::emulator
