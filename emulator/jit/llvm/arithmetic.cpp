// Applies formulas to a warp's values: once for each row of a regular result, and otherwise to vectors.

#include <algorithm>

#include "emulator/jit/llvm/formula.h"

namespace cudaemu::emulator::jit {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Type;
using V = llvm::Value*;

/// A regular 64-bit result of 32-bit sources assumes that no row of theirs wraps.
void guardAgainstWrapping(Emitter& e, const Value& source, bool isSigned) {
  if (source.shape.isConstant() || !source.shape.mayWrap(isSigned)) return;
  V holds = e.b.getTrue();
  for (unsigned row = 0; row < source.shape.rows; ++row) {
    const auto [least, most] = source.shape.stepRange(row);
    V lowest = e.b.CreateAdd(source.parts[row],
                             integer(source.parts[row], static_cast<uint64_t>(least) + (isSigned ? 0x80000000 : 0)));
    holds = e.b.CreateAnd(holds,
                          e.b.CreateICmpULE(lowest, integer(lowest, UINT32_MAX - static_cast<uint64_t>(most - least))));
  }
  e.expect(holds, e.leaving());
}

/// `threadIdx.x < n` and its kin are true for the first or the last so many lanes, which scalar code can count.
V countedComparison(Emitter& e, const Value& a, const Value& b, Type type) {
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  const bool isSigned = ptx::isSigned(type);
  if (ptx::bitsOf(type) != 32 || ptx::isFloat(type) || !a.shape.isRegular() || !b.shape.isUniform() ||
      a.shape.rows != 1 || a.shape.mayWrap(isSigned))
    return nullptr;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (a.shape.step(lane) != lane) return nullptr;
  }
  llvm::Type* wide = e.b.getInt64Ty();
  V distance = e.b.CreateSub(e.cast(b.parts[0], wide, isSigned), e.cast(a.parts[0], wide, isSigned));
  const auto below = [&](V count) {
    count = e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smin,
                                      e.b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, e.b.getInt64(0)),
                                      e.b.getInt64(kWarpSize));
    return e.b.CreateTrunc(e.b.CreateSub(e.b.CreateShl(e.b.getInt64(1), count), e.b.getInt64(1)), e.b.getInt32Ty());
  };
  V less = below(distance);
  V notMore = below(e.b.CreateAdd(distance, e.b.getInt64(1)));
  V mask = mnemonic.has("lt") || mnemonic.has("ge")   ? less
           : mnemonic.has("le") || mnemonic.has("gt") ? notMore
                                                      : e.b.CreateXor(less, notMore);
  return mnemonic.has("ge") || mnemonic.has("gt") || mnemonic.has("ne") ? e.b.CreateNot(mask) : mask;
}

bool emitFormula(Emitter& e, const Formula& formula, const ptx::Operand& target, std::span<const ptx::Operand> given) {
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  if (!target.is(Kind::Register) || formula.sources.size() != given.size()) return false;
  llvm::SmallVector<Value, 3> sources;
  for (const Type type : formula.sources) {
    std::optional<Value> source = e.read(given[sources.size()], type, formula.takesAnyNan);
    if (!source) return false;
    sources.push_back(std::move(*source));
  }

  const ptx::RegisterId id = target.index;
  const Shape& shape = e.plan.shapeOf(id);
  const bool isPredicate = e.plan.code.registerTypes[id] == Type::Pred;
  Value result{shape.isRegular() ? shape : Shape::varying(), {}};
  const auto computeFrom = [&](const auto& part) {
    Parts operands;
    for (size_t n = 0; n < sources.size(); ++n) operands.push_back(part(n));
    result.parts.push_back(formula.compute(operands));
  };
  if (shape.isRegular()) {
    for (size_t n = 0; n < sources.size(); ++n) {
      if (shape.bits == 64 && ptx::bitsOf(formula.sources[n]) == 32 &&
          sources[n].shape.flatRows().value_or(kWarpSize) > shape.rows)
        guardAgainstWrapping(e, sources[n], ptx::isSigned(formula.sources[n]));
    }
    for (unsigned row = 0; row < shape.rows; ++row)
      computeFrom([&](size_t n) { return e.lane(sources[n], row * shape.rowLanes()); });
  } else if (mnemonic.types[0] == Type::Pred) {
    computeFrom([&](size_t n) { return e.maskOf(sources[n]); });
  } else if (V mask = isPredicate ? countedComparison(e, sources[0], sources[1], mnemonic.types[0]) : nullptr) {
    result.parts = {mask};
  } else {
    llvm::SmallVector<Parts, 3> vectors;
    for (size_t n = 0; n < sources.size(); ++n) {
      const bool isMask = formula.sources[n] == Type::Pred;
      vectors.push_back(!isMask                        ? e.vectorsOf(sources[n])
                        : sources[n].shape.isRegular() ? Parts(e.vectors(), sources[n].parts[0])
                                                       : e.truthsOf(sources[n].parts[0]));
    }
    for (unsigned part = 0; part < e.vectors(); ++part) computeFrom([&](size_t n) { return vectors[n][part]; });
    if (isPredicate) result.parts = {e.toMask(result.parts)};
  }
  e.write(target, std::move(result), ptx::isSigned(mnemonic.types[0]));
  return true;
}

/// AVX2 makes a 64-bit product from three of 32 bits. Indices and strides nearly always need only one.
bool emitLongProduct(Emitter& e, const Formula& formula, const ptx::Operand& target,
                     std::span<const ptx::Operand> given) {
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  const auto isUnknown = [&](const ptx::Operand& factor) {
    return factor.is(Kind::Register) && !e.plan.shapeOf(factor.index).isConstant();
  };
  if ((mnemonic.opcode != ptx::Opcode::Mul && mnemonic.opcode != ptx::Opcode::Mad) || !mnemonic.has("lo") ||
      ptx::bitsOf(mnemonic.types[0]) != 64 || e.width != 8 || e.plan.shapeOf(target.index).isRegular() ||
      !std::ranges::all_of(given.first(2), isUnknown) || !e.read(given.back(), Type::B64))
    return false;
  V areShort = e.b.getTrue();
  for (const ptx::Operand& factor : given.first(2)) {
    const Value value = *e.read(factor, Type::B64);
    V bits = value.shape.isUniform() ? value.parts[0] : e.b.CreateOr(e.vectorsOf(value));
    V isShort = e.b.CreateIsNull(e.b.CreateAnd(bits, ~uint64_t{UINT32_MAX}));
    areShort = e.b.CreateAnd(areShort, value.shape.isUniform() ? isShort : e.b.CreateAndReduce(isShort));
  }
  const auto ofLowHalves = [&](Sources x) {
    Parts sources(x);
    for (size_t n = 0; n < 2; ++n) sources[n] = e.b.CreateAnd(x[n], UINT32_MAX);
    return formula.compute(sources);
  };
  e.either(
      areShort, [&] { emitFormula(e, {formula.sources, ofLowHalves}, target, given); },
      [&] { emitFormula(e, formula, target, given); });
  return true;
}

/// `mov` between a value and the vector of its halves.
bool emitPacking(Emitter& e, const ptx::Operand& to, const ptx::Operand& from) {
  const Type whole = e.instruction().mnemonic->types[0];
  const unsigned bits = ptx::bitsOf(whole) / 2;
  const bool packs = from.is(Kind::Vector);
  if ((whole != Type::B32 && whole != Type::B64) || (packs ? from : to).elements.size() != 2) return false;
  const Type half = whole == Type::B64 ? Type::B32 : Type::B16;
  if (packs) {
    const auto pack = [&](Sources x) {
      return e.b.CreateOr(e.cast(x[0], e.typeOf(whole)), e.b.CreateShl(e.cast(x[1], e.typeOf(whole)), bits));
    };
    return emitFormula(e, {{half, half}, pack}, to, from.elements);
  }
  // The source may be the register that the first half goes to.
  if (!from.is(Kind::Register) || std::ranges::count(to.elements, from) != 0) return false;
  for (uint64_t n = 0; n < 2; ++n) {
    const auto unpack = [&](Sources x) { return e.cast(e.b.CreateLShr(x[0], n * bits), e.typeOf(half)); };
    emitFormula(e, {{whole}, unpack}, to.elements[n], {&from, 1});
  }
  return true;
}

}  // namespace

bool emitArithmetic(Emitter& e) {
  const ptx::Mnemonic& mnemonic = *e.instruction().mnemonic;
  const std::span operands = e.instruction().operands;
  if (mnemonic.types.empty() || mnemonic.vectorSize != 1) return false;
  if (mnemonic.opcode == ptx::Opcode::Mov && operands[0].is(Kind::Vector) != operands[1].is(Kind::Vector))
    return emitPacking(e, operands[0], operands[1]);
  if (!operands[0].is(Kind::Register)) return false;
  Formulas formulas(e);
  const std::optional<Formula> formula = formulas.find();
  return formula && (emitLongProduct(e, *formula, operands[0], operands.subspan(1)) ||
                     emitFormula(e, *formula, operands[0], operands.subspan(1)));
}

}  // namespace cudaemu::emulator::jit
