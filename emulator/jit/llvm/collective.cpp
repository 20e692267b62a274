// Shuffles and votes of a whole warp, inline.

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>

#include "emulator/jit/llvm/emitter.h"

namespace cudaemu::emulator::jit {
namespace {

using ptx::Opcode;
using ptx::Type;
using V = llvm::Value*;

std::optional<uint32_t> constantOf(const Emitter& e, const ptx::Operand& operand) {
  const Shape shape = e.plan.shapeOf(operand, Type::B32);
  return shape.isConstant() && shape.isUniform() ? std::optional(static_cast<uint32_t>(shape.offsets[0]))
                                                 : std::nullopt;
}

/// For each lane, the lane that it reads, and whether that was in range (PTX ISA 9.7.9.6).
std::pair<Parts, Parts> shuffleSources(Emitter& e, const Parts& offsets, const Parts& controls) {
  Builder& b = e.b;
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  const Parts lanes = e.vectorsOf({e.plan.laneShape(), {e.firstLane}});
  std::pair<Parts, Parts> result;
  for (unsigned n = 0; n < e.vectors(); ++n) {
    V offset = b.CreateAnd(offsets[n], 31);
    V segment = b.CreateAnd(b.CreateLShr(controls[n], 8), 31);
    const auto within = [&](V low) {
      return b.CreateOr(b.CreateAnd(lanes[n], segment), b.CreateAnd(low, b.CreateNot(segment)));
    };
    V source = within(offset);
    if (mnemonic.has("up")) source = b.CreateSub(lanes[n], offset);
    if (mnemonic.has("down")) source = b.CreateAdd(lanes[n], offset);
    if (mnemonic.has("bfly")) source = b.CreateXor(lanes[n], offset);
    V valid = b.CreateICmp(mnemonic.has("up") ? llvm::CmpInst::ICMP_SGE : llvm::CmpInst::ICMP_SLE, source,
                           within(b.CreateAnd(controls[n], 31)));
    result.first.push_back(b.CreateSelect(valid, source, lanes[n]));
    result.second.push_back(valid);
  }
  return result;
}

bool emitShuffle(Emitter& e) {
  const auto& operands = e.instruction().operands;
  const auto value = e.read(operands[1], Type::B32);
  const auto offset = e.read(operands[2], Type::B32);
  const auto control = e.read(operands[3], Type::B32);
  if (!value || !offset || !control) return false;
  const auto [sources, valid] = shuffleSources(e, e.vectorsOf(*offset), e.vectorsOf(*control));
  const Parts lanes = e.vectorsOf(*value);
  const bool isFixed = std::ranges::all_of(sources, [](V part) { return llvm::isa<llvm::Constant>(part); });
  V whole = isFixed ? llvm::concatenateVectors(e.b, lanes) : nullptr;
  if (!isFixed) e.storeVectors(lanes, e.scratch(0));
  Parts shuffled;
  for (V part : sources) {
    V gathered = llvm::PoisonValue::get(lanes[0]->getType());
    llvm::SmallVector<int, 16> order;
    for (unsigned n = 0; n < e.width; ++n) {
      V source = e.b.CreateExtractElement(part, n);
      if (isFixed) {
        order.push_back(static_cast<int>(llvm::cast<llvm::ConstantInt>(source)->getZExtValue()));
      } else {
        gathered = e.b.CreateInsertElement(gathered,
                                           e.load(e.b.getInt32Ty(), e.at(e.scratch(0), e.b.CreateShl(source, 2))), n);
      }
    }
    shuffled.push_back(isFixed ? e.b.CreateShuffleVector(whole, order) : gathered);
  }
  const bool hasPair = operands[0].is(ptx::Operand::Kind::Pair);
  e.write(hasPair ? operands[0].elements[0] : operands[0], {Shape::varying(), shuffled});
  if (hasPair) e.write(operands[0].elements[1], {Shape::varying(), {e.toMask(valid)}});
  return true;
}

bool emitVote(Emitter& e) {
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  const auto votes = e.read(e.instruction().operands[1], Type::Pred);
  if (!votes) return false;
  V ballot = e.maskOf(*votes);
  V all = e.b.CreateICmpEQ(ballot, e.b.getInt32(kAllLanes));
  V result = mnemonic.has("ballot") ? ballot
             : mnemonic.has("all")  ? all
             : mnemonic.has("any")  ? e.b.CreateIsNotNull(ballot)
                                    : e.b.CreateOr(all, e.b.CreateIsNull(ballot));
  e.write(e.instruction().operands[0], {Shape::flat(32), {result}});
  return true;
}

}  // namespace

bool emitCollective(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  const Opcode opcode = instruction.opcode();
  const bool isKnown = opcode == Opcode::BarWarpSync ||
                       ((opcode == Opcode::Shfl || opcode == Opcode::Vote) && instruction.mnemonic->has("sync"));
  // A block with a partial warp would always leave here, so it goes through the interpreter's ops instead.
  if (!isKnown || e.plan.block.volume() % kWarpSize != 0 || constantOf(e, instruction.operands.back()) != kAllLanes)
    return false;
  if (opcode == Opcode::BarWarpSync) return e.plan.site(e.position).synchronisation == 0;
  e.expect(e.b.CreateICmpEQ(e.guarded, e.b.getInt32(kAllLanes)), e.leaving());
  return opcode == Opcode::Shfl ? emitShuffle(e) : emitVote(e);
}

}  // namespace cudaemu::emulator::jit
