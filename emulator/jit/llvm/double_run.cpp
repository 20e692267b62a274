#include "emulator/jit/llvm/double_run.h"

#include <algorithm>

namespace cudaemu::emulator::jit {

using ptx::Opcode;
using V = llvm::Value*;

/// Each of these has a formula, which gives a NaN if any source is one.
bool DoubleRun::canJoin(uint32_t position) const {
  using enum Opcode;
  constexpr std::array kOpcodes{Abs, Add, Div, Fma, Mov, Mul, Neg, Rcp, Sqrt, Sub};
  const ptx::Instruction& instruction = e_.plan.code.instructions[position];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const auto isPlain = [&](const ptx::Operand& operand) {
    return operand.isImmediate() || (operand.is(ptx::Operand::Kind::Register) && !e_.plan.livesInFrame(operand.index));
  };
  return std::ranges::count(kOpcodes, mnemonic.opcode) != 0 && mnemonic.types == std::vector{ptx::Type::F64} &&
         mnemonic.modifiers.size() == (mnemonic.has("rn") ? 1 : 0) && !instruction.isGuarded() &&
         std::ranges::all_of(instruction.operands, isPlain) && e_.plan.treatment(position) == Treatment::Ordinary &&
         !e_.plan.isTallied(position) && e_.plan.site(position).execution == 0;
}

void DoubleRun::before() {
  constexpr unsigned kShortest = 3;
  if (e_.position < end_ || e_.plan.flushesDenormals) return;
  const uint32_t blockEnd = e_.plan.cfg.blocks[e_.plan.cfg.blockAt[e_.position]].end;
  std::vector<ptx::RegisterId> results;
  unsigned operations = 0;
  lastResults_.clear();
  uint32_t end = e_.position;
  for (; end < blockEnd && canJoin(end); ++end) {
    const ptx::Instruction& instruction = e_.plan.code.instructions[end];
    const ptx::RegisterId result = instruction.operands[0].index;
    std::vector<ptx::RegisterId> sources;
    instruction.collectUses(sources);
    const auto isSource = [&](ptx::RegisterId id) { return std::ranges::count(sources, id) != 0; };
    if (std::ranges::count(lastResults_, result) != 0 && !isSource(result)) break;  // Its NaN would be lost.
    const bool computes = instruction.opcode() != Opcode::Mov;
    if (std::erase_if(lastResults_, isSource) != 0 || computes) lastResults_.push_back(result);
    operations += computes ? 1 : 0;
    results.push_back(result);
  }
  if (operations < kShortest) return;
  end_ = end;
  for (const ptx::RegisterId id : results) e_.pin(id);
  restart_ = e_.leaving();
  e_.passesAnyNan = true;
}

void DoubleRun::after() {
  if (e_.position + 1 != end_) return;
  e_.passesAnyNan = false;
  Builder& b = e_.b;
  std::vector<Value> results;
  V any = b.getFalse();
  for (const ptx::RegisterId id : lastResults_) {
    const Parts& parts = results.emplace_back(*e_.read(ptx::Operand::ofRegister(id), ptx::Type::F64)).parts;
    V found = b.CreateFCmpUNO(parts.front(), parts.back());
    for (size_t n = 1; n + 1 < parts.size(); n += 2) found = b.CreateOr(found, b.CreateFCmpUNO(parts[n], parts[n + 1]));
    any = b.CreateOr(any, found->getType()->isVectorTy() ? b.CreateOrReduce(found) : found);
  }
  if (e_.plan.isByThread) return e_.expect(b.CreateNot(any), restart_);
  const auto testActiveLanes = [&] {
    V lanes = b.getInt32(0);
    for (const Value& result : results) {
      Parts truths = e_.vectorsOf(result);
      for (V& part : truths) part = b.CreateFCmpUNO(part, part);
      lanes = b.CreateOr(lanes, e_.toMask(truths));
    }
    e_.expect(b.CreateIsNull(b.CreateAnd(lanes, e_.active)), restart_);
  };
  e_.choose(b.CreateNot(any), [] {}, testActiveLanes);
}

}  // namespace cudaemu::emulator::jit
