// Relaxed atomics, inline. `emulator/memory/combine.cpp` is their plain twin.

#include <algorithm>

#include "emulator/jit/llvm/access.h"

namespace cudaemu::emulator::jit {

using Operator = Combination::Operator;
using V = llvm::Value*;

V Mover::addReals(V a, V b) {
  const bool isGlobal = form_.place == Place::Global;
  const auto real = [&](V bits) { return e_.cast(bits, e_.typeOf(form_.type)); };
  const auto isNan = [&](V bits) { return b_.CreateFCmpUNO(real(bits), real(bits)); };
  const auto sumOf = [&](V x, V y) { return e_.cast(b_.CreateFAdd(real(x), real(y)), elementType()); };
  if (form_.type == ptx::Type::F64) {
    V sum = b_.CreateSelect(isNan(a), isGlobal ? a : b_.CreateOr(a, uint64_t{1} << 51), sumOf(a, b));
    return isGlobal ? b_.CreateSelect(isNan(b), b, sum) : sum;
  }
  const auto flushed = [&](V bits) {
    return !isGlobal
               ? bits
               : b_.CreateSelect(b_.CreateIsNull(b_.CreateAnd(bits, 0x7f800000)), b_.CreateAnd(bits, 0x80000000), bits);
  };
  return e_.canonical(flushed(sumOf(flushed(a), flushed(b))));
}

V Mover::combined(V a, Operands given) {
  const auto [b, c] = given;
  const bool isSigned = ptx::isSigned(form_.type);
  switch (form_.how) {
    case Operator::Add: return ptx::isFloat(form_.type) ? addReals(a, b) : b_.CreateAdd(a, b);
    case Operator::And: return b_.CreateAnd(a, b);
    case Operator::Or: return b_.CreateOr(a, b);
    case Operator::Xor: return b_.CreateXor(a, b);
    case Operator::Exch: return b;
    case Operator::Cas: return b_.CreateSelect(b_.CreateICmpEQ(a, b), c, a);
    case Operator::Inc: return b_.CreateSelect(b_.CreateICmpUGE(a, b), integer(a, 0), b_.CreateAdd(a, integer(a, 1)));
    case Operator::Dec:
      return b_.CreateSelect(b_.CreateOr(b_.CreateIsNull(a), b_.CreateICmpUGT(a, b)), b,
                             b_.CreateSub(a, integer(a, 1)));
    case Operator::Min: return b_.CreateBinaryIntrinsic(isSigned ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    default: return b_.CreateBinaryIntrinsic(isSigned ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
  }
}

/// An update that changes nothing is only a load, which spares the CPU's lock.
V Mover::exchange(V cell, llvm::function_ref<V(V)> change) {
  V first = loadData(elementType(), cell);
  if (form_.place != Place::Global) {  // No other worker can see it.
    storeData(change(first), cell);
    return first;
  }
  llvm::AllocaInst* seen = e_.variable(elementType());
  llvm::BasicBlock* attempt = e_.newBlock();
  llvm::BasicBlock* write = e_.newBlock();
  llvm::BasicBlock* done = e_.newBlock();
  b_.CreateStore(first, seen);
  b_.CreateBr(attempt);
  b_.SetInsertPoint(attempt);
  V old = b_.CreateLoad(elementType(), seen);
  V wanted = change(old);
  b_.CreateCondBr(b_.CreateICmpEQ(wanted, old), done, write);
  b_.SetInsertPoint(write);
  constexpr auto kOrder = llvm::AtomicOrdering::SequentiallyConsistent;
  V outcome = b_.CreateAtomicCmpXchg(cell, old, wanted, llvm::Align(form_.size()), kOrder, kOrder);
  b_.CreateStore(b_.CreateExtractValue(outcome, 0), seen);
  b_.CreateCondBr(b_.CreateExtractValue(outcome, 1), done, attempt);
  b_.SetInsertPoint(done);
  return old;
}

V Mover::updateOne(V cell, Operands given) {
  if (form_.place != Place::Global || form_.how != Operator::Add || ptx::isFloat(form_.type))
    return exchange(cell, [&](V old) { return combined(old, given); });
  return b_.CreateAtomicRMW(llvm::AtomicRMWInst::Add, cell, given[0], llvm::Align(form_.size()),
                            llvm::AtomicOrdering::SequentiallyConsistent);
}

/// The lanes take their turns in order. At one address they do so in a register, and memory changes once.
void Mover::update(const Cells& cells, const std::vector<Value>& sources) {
  const ptx::Operand& result = e_.instruction().operands[0];
  const bool hasResult = result.is(ptx::Operand::Kind::Register) &&
                         std::ranges::binary_search(e_.plan.liveness.liveBefore(e_.position + 1), result.index);
  const std::array given{sources[0],
                         form_.how == Operator::Cas ? *e_.read(e_.instruction().operands[3], form_.type) : sources[0]};
  if (e_.plan.isByThread) {
    V old = updateOne(cells.origin, {given[0].parts[0], given[1].parts[0]});
    return hasResult ? e_.write(result, {Shape::flat(32), {old}}, ptx::isSigned(form_.type)) : void();
  }
  if (!cells.indices.empty()) e_.storeVectors(cells.indices, e_.scratch(0));
  for (unsigned n = 0; n < (form_.how == Operator::Cas ? 2 : 1); ++n) {
    if (!given[n].shape.isUniform()) e_.storeVectors(e_.vectorsOf(given[n]), e_.scratch(n + 1));
  }
  const auto own = [&](llvm::Type* type, unsigned room, V lane) { return b_.CreateGEP(type, e_.scratch(room), lane); };
  const auto operandsOf = [&](V lane) {
    const auto one = [&](unsigned n) {
      return given[n].shape.isUniform() ? given[n].parts[0] : e_.load(elementType(), own(elementType(), n + 1, lane));
    };
    return Operands{one(0), form_.how == Operator::Cas ? one(1) : nullptr};
  };
  const auto keep = [&](V old, V lane) {
    if (hasResult) e_.store(old, own(elementType(), 3, lane));
  };
  if (cells.indices.empty()) {
    exchange(cells.origin, [&](V first) {
      llvm::AllocaInst* value = e_.variable(elementType());
      b_.CreateStore(first, value);
      e_.forEachLane(e_.guarded, [&](V lane) {
        V old = b_.CreateLoad(elementType(), value);
        keep(old, lane);
        b_.CreateStore(combined(old, operandsOf(lane)), value);
      });
      return b_.CreateLoad(elementType(), value);
    });
  } else {
    // The CPU makes locked updates one at a time, but can fetch all their lines at once.
    const auto fetch = [&](V lane) {
      b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                         {cellAt(cells, lane), b_.getInt32(1), b_.getInt32(3), b_.getInt32(1)});
    };
    if (form_.place == Place::Global && !shape_.isRegular()) e_.forEachLane(e_.guarded, fetch, false);
    const auto visit = [&](V lane) { keep(updateOne(cellAt(cells, lane), operandsOf(lane)), lane); };
    e_.forEachLane(e_.guarded, visit, form_.place != Place::Global);
  }
  if (hasResult)
    e_.write(result, {Shape::varying(), e_.loadVectors(elementType(), e_.scratch(3))}, ptx::isSigned(form_.type));
}

}  // namespace cudaemu::emulator::jit
