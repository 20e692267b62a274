// f32 and f64 arithmetic, and conversions.

#include <algorithm>
#include <cmath>

#include "emulator/jit/llvm/formula.h"

namespace cudaemu::emulator::jit {

using ptx::Opcode;
using ptx::Type;
using V = llvm::Value*;

bool Formulas::keepsNanLoose() const {
  const ptx::Operand& result = e_.instruction().operands[0];
  return type_ == Type::F32 && e_.plan.holdsOnlyCanonicalNans(result.index);
}

/// f32 NaNs are made canonical later. An f64 result takes the NaN of the last of `preferred` that is one.
V Formulas::withNan(V result, std::initializer_list<V> preferred) {
  if (type_ == Type::F32) return keepsNanLoose() ? result : e_.canonical(result);
  if (e_.passesAnyNan) return result;
  for (V operand : preferred) {
    V bits = e_.cast(operand, b_.getInt64Ty());
    result = b_.CreateSelect(b_.CreateFCmpUNO(operand, operand),
                             e_.cast(b_.CreateOr(bits, integer(bits, uint64_t{1} << 51)), b_.getDoubleTy()), result);
  }
  return result;
}

V Formulas::extremum(V a, V b, bool isMax) {
  llvm::Type* bits = b_.getIntNTy(ptx::bitsOf(type_));
  V tie = e_.cast(
      b_.CreateBinOp(isMax ? llvm::Instruction::And : llvm::Instruction::Or, e_.cast(a, bits), e_.cast(b, bits)),
      a->getType()->getScalarType());
  V ordered = b_.CreateSelect(isMax ? b_.CreateFCmpOGT(a, b) : b_.CreateFCmpOLT(a, b), a, b);
  return b_.CreateSelect(b_.CreateFCmpUNO(b, b), a, b_.CreateSelect(b_.CreateFCmpOEQ(a, b), tie, ordered));
}

V Formulas::fused(V a, V b, V c) { return b_.CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()}, {a, b, c}); }
V Formulas::bitsOf(V number) { return e_.cast(number, b_.getInt32Ty()); }

/// `fma.rm`, which every `expf` holds, without the cost of changing the CPU's rounding mode.
V Formulas::fusedDown(Sources x) {
  V nearest = b_.CreateFNeg(fused(b_.CreateFNeg(x[0]), x[1], b_.CreateFNeg(x[2])));  // Sums to -0.
  V bits = bitsOf(nearest);
  V wentUp = nullptr;
  auto* constant = llvm::dyn_cast<llvm::Constant>(x[2]);
  if (constant == nullptr || !constant->isNormalFP() || !bits->getType()->isVectorTy()) {
    wentUp = exceedsSum(nearest, x);
  } else {
    // If the result has the addend's sign and exponent, their difference is exact, and a second `fma` gives the error.
    V isAlike = b_.CreateICmpULT(b_.CreateXor(bits, bitsOf(x[2])), integer(bits, 1 << 23));
    llvm::AllocaInst* answer = e_.variable(isAlike->getType());
    e_.choose(
        b_.CreateAndReduce(isAlike),
        [&] { b_.CreateStore(b_.CreateIsNeg(bitsOf(fused(x[0], x[1], b_.CreateFSub(x[2], nearest)))), answer); },
        [&] { b_.CreateStore(exceedsSum(nearest, x), answer); });
    wentUp = b_.CreateLoad(isAlike->getType(), answer);
  }
  V lower = b_.CreateSub(bits, b_.CreateOr(b_.CreateAShr(bits, 31), 1));
  return b_.CreateSelect(wentUp, e_.cast(lower, b_.getFloatTy()), nearest);
}

/// A double holds the product exactly, and the two-sum gives the rest.
V Formulas::exceedsSum(V number, Sources x) {
  const auto widen = [&](V value) { return b_.CreateFPExt(value, Emitter::alike(b_.getDoubleTy(), value)); };
  V product = b_.CreateFMul(widen(x[0]), widen(x[1]));
  V sum = b_.CreateFAdd(product, widen(x[2]));
  V part = b_.CreateFSub(sum, product);
  V rest = b_.CreateFAdd(b_.CreateFSub(product, b_.CreateFSub(sum, part)), b_.CreateFSub(widen(x[2]), part));
  return b_.CreateFCmpOLT(b_.CreateFAdd(b_.CreateFSub(sum, widen(number)), rest), real(sum, 0));
}

V Formulas::flushed(V number) {
  if (!flushes_) return number;
  V bits = bitsOf(number);
  return e_.cast(b_.CreateSelect(b_.CreateIsNull(b_.CreateAnd(bits, 0x7f800000)), b_.CreateAnd(bits, 0x80000000), bits),
                 b_.getFloatTy());
}

std::optional<Formula> Formulas::withFlushing(std::optional<Formula> formula) {
  if (!formula || (flushes_ ? type_ != Type::F32 : e_.plan.flushesDenormals)) return {};
  formula->compute = [this, plain = formula->compute](Sources x) {
    Parts sources;
    for (V source : x) sources.push_back(flushed(source));
    return plain(sources);
  };
  return formula;
}

/// Those that can round up to the least normal number, which only the CPU's own mode flushes as the interpreter does.
std::optional<Formula> Formulas::rounded() {
  if (flushes_ != e_.plan.flushesDenormals || (flushes_ && type_ != Type::F32)) return {};
  const Opcode opcode = mnemonic_.opcode;
  if (type_ == Type::F32 && opcode == Opcode::Fma && has({"rm"}) && !flushes_)
    return of(3, [this](Sources x) { return withNan(fusedDown(x), {}); });
  if (opcode == Opcode::Div && has({"approx"})) {
    return of(2, [this](Sources x) {
      V isHuge = b_.CreateFCmpOGT(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[1]), real(x[1], 0x1p126));
      return withNan(b_.CreateFDiv(x[0], b_.CreateSelect(isHuge, b_.CreateFMul(x[1], real(x[1], INFINITY)), x[1])), {});
    });
  }
  if (!has({}) && !has({"rn"}) && !has({"full"})) return {};
  switch (opcode) {
    case Opcode::Add: return of(2, [this](Sources x) { return withNan(b_.CreateFAdd(x[0], x[1]), {x[1]}); });
    case Opcode::Sub: return of(2, [this](Sources x) { return withNan(b_.CreateFSub(x[0], x[1]), {x[1]}); });
    case Opcode::Mul: return of(2, [this](Sources x) { return withNan(b_.CreateFMul(x[0], x[1]), {x[1]}); });
    case Opcode::Div: return of(2, [this](Sources x) { return withNan(b_.CreateFDiv(x[0], x[1]), {x[0]}); });
    default: return of(3, [this](Sources x) { return withNan(fused(x[0], x[1], x[2]), {x[2], x[1]}); });
  }
}

std::optional<Formula> Formulas::floating() {
  const Opcode opcode = mnemonic_.opcode;
  const auto root = [this](V x) { return b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x); };
  const auto unary = [this](std::function<V(V)> compute) -> std::optional<Formula> {
    if (!has({}) && !has({"rn"}) && !(has({"approx"}) && type_ == Type::F32)) return {};
    return withFlushing(of(1, [compute](Sources x) { return compute(x[0]); }));
  };
  if (type_ == Type::F64 && mnemonic_.has("approx")) return approximation();
  std::optional<Formula> formula;
  switch (opcode) {
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::Div:
    case Opcode::Fma:
    case Opcode::Mad: formula = rounded(); break;
    case Opcode::Neg: formula = unary([this](V x) { return withNan(b_.CreateFNeg(x), {x}); }); break;
    case Opcode::Abs:
      formula = unary([this](V x) { return withNan(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), {x}); });
      break;
    case Opcode::Rcp:
      formula = unary([this](V x) { return withNan(flushed(b_.CreateFDiv(real(x, 1), x)), {}); });
      break;
    case Opcode::Sqrt: formula = unary([this, root](V x) { return withNan(root(x), {}); }); break;
    case Opcode::Rsqrt:
      formula = unary([this, root](V x) { return withNan(b_.CreateFDiv(real(x, 1), root(x)), {}); });
      break;
    case Opcode::Ex2:
    case Opcode::Lg2:
    case Opcode::Sin:
    case Opcode::Cos: formula = approximation(); break;
    case Opcode::Min:
    case Opcode::Max:
      if (!has({})) break;
      formula = withFlushing(of(2, [this, opcode](Sources x) {
        V number = extremum(x[0], x[1], opcode == Opcode::Max);
        return type_ == Type::F32 ? withNan(number, {})
                                  : b_.CreateSelect(b_.CreateFCmpUNO(number, number), withNan(number, {x[1]}), number);
      }));
      break;
    case Opcode::Copysign:
      return of(2, [this](Sources x) { return b_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, x[1], x[0]); });
    default: break;
  }
  if (formula) formula->takesAnyNan = true;
  return formula;
}

/// Cut toward zero and saturated. NaN gives 0, or only the top bit if either side has 64 bits.
V Formulas::toInteger(V number, Type to) {
  const unsigned bits = ptx::bitsOf(to);
  const bool isSigned = ptx::isSigned(to);
  const uint64_t top = uint64_t{1} << (bits - 1);
  V isLow = b_.CreateFCmpOLE(number, real(number, isSigned ? -static_cast<double>(top) : 0));
  V isHigh = b_.CreateFCmpOGE(number, real(number, static_cast<double>(top) * (isSigned ? 1 : 2)));
  V isNan = b_.CreateFCmpUNO(number, number);
  V cut = b_.CreateCast(isSigned ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI,
                        b_.CreateSelect(b_.CreateOr({isLow, isHigh, isNan}), real(number, 0), number),
                        Emitter::alike(b_.getIntNTy(bits), number));
  cut = b_.CreateSelect(isHigh, integer(cut, isSigned ? top - 1 : ~uint64_t{0}), cut);
  cut = b_.CreateSelect(isLow, integer(cut, isSigned ? top : 0), cut);
  return bits == 64 || type_ == Type::F64 ? b_.CreateSelect(isNan, integer(cut, top), cut) : cut;
}

std::optional<Formula> Formulas::fromReal(Type to) {
  if (to == Type::F32 && type_ == Type::F32 && has({"sat"})) {
    return of(1, [this](Sources x) {
      V positive = b_.CreateSelect(b_.CreateFCmpOGT(x[0], real(x[0], 0)), x[0], real(x[0], 0));
      return b_.CreateSelect(b_.CreateFCmpOLT(positive, real(x[0], 1)), positive, real(x[0], 1));
    });
  }
  const llvm::Intrinsic::ID round = has({"rzi"})   ? llvm::Intrinsic::trunc
                                    : has({"rni"}) ? llvm::Intrinsic::roundeven
                                    : has({"rmi"}) ? llvm::Intrinsic::floor
                                    : has({"rpi"}) ? llvm::Intrinsic::ceil
                                                   : llvm::Intrinsic::ID{llvm::Intrinsic::not_intrinsic};
  if (round == llvm::Intrinsic::not_intrinsic || (to != type_ && !isInteger(to))) return {};
  return of(1, [this, to, round](Sources x) {
    V whole = to != type_ && has({"rzi"}) ? x[0] : b_.CreateUnaryIntrinsic(round, x[0]);
    return to == Type::F32 ? e_.canonical(whole) : to == Type::F64 ? withNan(whole, {x[0]}) : toInteger(whole, to);
  });
}

std::optional<Formula> Formulas::conversion(Type to) {
  llvm::Type* element = e_.typeOf(to);
  const auto by = [&](llvm::Instruction::CastOps cast) {
    return of(1, [this, element, cast](Sources x) { return b_.CreateCast(cast, x[0], Emitter::alike(element, x[0])); });
  };
  if (isInteger(to) && isInteger(type_) && has({}))
    return of(1, [this, element](Sources x) { return e_.cast(x[0], element, isSigned_); });
  if (isReal(to) && isInteger(type_) && has({"rn"}))
    return by(isSigned_ ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP);
  if (to == Type::F32 && type_ == Type::F16 && has({}) && !flushes_) {
    return of(1, [this, element](Sources x) {
      return e_.canonical(b_.CreateFPExt(e_.cast(x[0], b_.getHalfTy()), Emitter::alike(element, x[0])));
    });
  }
  if (to == Type::F16 && type_ == Type::F32 && has({"rn"}) && !flushes_) {
    return of(1, [this, element](Sources x) {
      V half = e_.cast(b_.CreateFPTrunc(x[0], Emitter::alike(b_.getHalfTy(), x[0])), element);
      return b_.CreateSelect(b_.CreateFCmpUNO(x[0], x[0]), integer(half, 0x7fff), half);
    });
  }
  if (!flushes_ && !e_.plan.flushesDenormals) {
    if (to == Type::F64 && type_ == Type::F32 && has({})) return by(llvm::Instruction::FPExt);
    if (to == Type::F32 && type_ == Type::F64 && has({"rn"})) return by(llvm::Instruction::FPTrunc);
  }
  std::optional<Formula> formula = isReal(type_) ? withFlushing(fromReal(to)) : std::nullopt;
  if (formula) formula->takesAnyNan = true;
  return formula;
}

}  // namespace cudaemu::emulator::jit
