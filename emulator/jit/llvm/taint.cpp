#include "emulator/jit/llvm/taint.h"

#include <algorithm>

namespace cudaemu::emulator::jit {
namespace {

using ptx::Operand;
using ptx::RegisterId;
using V = llvm::Value*;

V placeOf(Emitter& e, RegisterId id) { return e.at(e.state, e.plan.taintOffset() + id * sizeof(Mask)); }

V taintOf(Emitter& e, RegisterId id) {
  return e.plan.slot(id).isConstant() ? static_cast<V>(e.b.getInt32(0)) : e.load(e.b.getInt32Ty(), placeOf(e, id));
}

V taintOf(Emitter& e, const Operand& operand) {
  return operand.is(Operand::Kind::Register) ? taintOf(e, operand.index) : e.b.getInt32(0);
}

V choose(Builder& b, V lanes, V theirs, V others) {
  return b.CreateOr(b.CreateAnd(lanes, theirs), b.CreateAnd(b.CreateNot(lanes), others));
}

V taintOfSources(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  const auto& operands = instruction.operands;
  if (instruction.opcode() == ptx::Opcode::Selp && operands[3].is(Operand::Kind::Register)) {
    V first = e.maskOf(*e.read(operands[3], ptx::Type::Pred));
    return e.b.CreateOr(taintOf(e, operands[3]), choose(e.b, first, taintOf(e, operands[1]), taintOf(e, operands[2])));
  }
  std::vector<RegisterId> sources;
  instruction.collectUses(sources);
  V lanes = e.b.getInt32(0);
  for (const RegisterId id : sources) lanes = e.b.CreateOr(lanes, taintOf(e, id));
  return lanes;
}

}  // namespace

void followTaint(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  V passed = e.b.CreateAnd(e.guarded, taintOfSources(e));
  V used = instruction.isGuarded() ? e.b.CreateAnd(e.active, taintOf(e, instruction.guard)) : e.b.getInt32(0);
  const auto isAddress = [](const Operand& operand) { return operand.is(Operand::Kind::Address); };
  if (ptx::factsOf(instruction.opcode()).family > ptx::Family::Move ||
      std::ranges::any_of(instruction.operands, isAddress))
    used = e.b.CreateOr(used, std::exchange(passed, e.b.getInt32(0)));
  if (used != e.b.getInt32(0)) e.expect(e.b.CreateIsNull(used), e.leaving());
  std::vector<RegisterId> results;
  instruction.collectDefinitions(results);
  for (const RegisterId id : results) e.store(choose(e.b, e.guarded, passed, taintOf(e, id)), placeOf(e, id));
}

void addTaint(Emitter& e, const Operand& result, V lanes) {
  if (result.is(Operand::Kind::Register)) e.store(e.b.CreateOr(taintOf(e, result), lanes), placeOf(e, result.index));
}

}  // namespace cudaemu::emulator::jit
