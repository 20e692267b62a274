// Integers, moves and comparisons.

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>

#include "emulator/jit/llvm/formula.h"
#include "emulator/memory/windows.h"

namespace cudaemu::emulator::jit {

using llvm::CmpInst;
using ptx::Opcode;
using ptx::Type;
using V = llvm::Value*;

Formulas::Formulas(Emitter& emitter)
    : e_(emitter),
      b_(emitter.b),
      mnemonic_(*emitter.instruction().mnemonic),
      type_(mnemonic_.types.back()),
      isSigned_(ptx::isSigned(type_)),
      flushes_(mnemonic_.has("ftz")) {}

std::optional<Formula> Formulas::find() {
  const Opcode opcode = mnemonic_.opcode;
  if (opcode == Opcode::Cvt) return mnemonic_.types.size() == 2 ? conversion(mnemonic_.types[0]) : std::nullopt;
  if (!isInteger(type_) && !isReal(type_) && type_ != Type::Pred) return {};
  if (opcode == Opcode::Mov && has({})) return Formula{{type_}, [](Sources x) { return x[0]; }, keepsNanLoose()};
  if (opcode == Opcode::Selp)
    return Formula{
        {type_, type_, Type::Pred}, [this](Sources x) { return b_.CreateSelect(x[2], x[0], x[1]); }, keepsNanLoose()};
  if (opcode == Opcode::Setp) return isReal(type_) ? withFlushing(comparison()) : comparison();
  return isReal(type_) ? floating() : integral();
}

bool Formulas::has(std::initializer_list<std::string_view> modifiers) const {
  return mnemonic_.modifiers.size() == modifiers.size() + (flushes_ ? 1 : 0) &&
         std::ranges::all_of(modifiers, [&](std::string_view modifier) { return mnemonic_.has(modifier); });
}

Formula Formulas::binary(llvm::Instruction::BinaryOps operation) {
  return of(2, [this, operation](Sources x) { return b_.CreateBinOp(operation, x[0], x[1]); });
}
V Formulas::wide(V value) { return e_.cast(value, b_.getIntNTy(2 * ptx::bitsOf(type_)), isSigned_); }

std::optional<Formula> Formulas::product() {
  const bool adds = mnemonic_.opcode == Opcode::Mad;
  const unsigned bits = ptx::bitsOf(type_);
  if (!has({"lo"}) && !has({"wide"}) && !has({"hi"})) return {};
  Formula formula = of(adds ? 3 : 2, [this, adds, bits](Sources x) {
    V result = has({"lo"}) ? b_.CreateMul(x[0], x[1]) : b_.CreateMul(wide(x[0]), wide(x[1]));
    if (has({"hi"})) result = b_.CreateTrunc(b_.CreateLShr(result, bits), x[0]->getType());
    return adds ? b_.CreateAdd(result, x[2]) : result;
  });
  if (adds && has({"wide"})) formula.sources[2] = bits == 16 ? Type::B32 : Type::B64;
  return formula;
}

Formula Formulas::shift() {
  return {{type_, Type::U32}, [this](Sources x) {
            const unsigned bits = ptx::bitsOf(type_);
            V count = e_.cast(b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x[1], integer(x[1], bits - 1)),
                              x[0]->getType()->getScalarType());
            if (mnemonic_.opcode == Opcode::Shr && isSigned_) return b_.CreateAShr(x[0], count);
            V shifted = mnemonic_.opcode == Opcode::Shl ? b_.CreateShl(x[0], count) : b_.CreateLShr(x[0], count);
            return b_.CreateSelect(b_.CreateICmpULT(x[1], integer(x[1], bits)), shifted, integer(x[0], 0));
          }};
}

/// Divides 32-bit lanes by a scalar other than 0, with a multiplier that is found once (Granlund and Montgomery, 1994).
V Formulas::quotientByOne(V dividends, V divisor) {
  const auto size = [&](V a) {
    return isSigned_ ? b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, a, b_.getFalse()) : a;
  };
  const auto spread = [&](V scalar) { return b_.CreateVectorSplat(e_.width, scalar); };
  V by = e_.cast(size(divisor), b_.getInt64Ty());
  V bits = b_.CreateSub(b_.getInt64(64), b_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz,
                                                                  b_.CreateSub(by, b_.getInt64(1)), b_.getFalse()));
  V excess = b_.CreateShl(b_.CreateSub(b_.CreateShl(b_.getInt64(1), bits), by), 32);
  V multiplier = spread(e_.cast(b_.CreateAdd(b_.CreateUDiv(excess, by), b_.getInt64(1)), b_.getInt32Ty()));
  bits = e_.cast(bits, b_.getInt32Ty());
  V first = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, bits, b_.getInt32(1));
  V product = b_.CreateMul(e_.cast(size(dividends), b_.getInt64Ty()), e_.cast(multiplier, b_.getInt64Ty()));
  V high = e_.cast(b_.CreateLShr(product, 32), b_.getInt32Ty());
  V quotient = b_.CreateLShr(b_.CreateAdd(high, b_.CreateLShr(b_.CreateSub(size(dividends), high), spread(first))),
                             spread(b_.CreateSub(bits, first)));
  if (!isSigned_) return quotient;
  V sign = b_.CreateAShr(b_.CreateXor(dividends, spread(divisor)), 31);
  return b_.CreateSub(b_.CreateXor(quotient, sign), sign);
}

Formula Formulas::division() {
  return of(2, [this](Sources x) {
    const auto result = [&](V quotient, V divisor) {
      return mnemonic_.opcode == Opcode::Div ? quotient : b_.CreateSub(x[0], b_.CreateMul(quotient, divisor));
    };
    V common = x[1]->getType()->isVectorTy() && ptx::bitsOf(type_) == 32 ? llvm::getSplatValue(x[1]) : nullptr;
    if (common != nullptr && !llvm::isa<llvm::Constant>(common)) {
      V isZero = b_.CreateIsNull(common);
      V quotient = quotientByOne(x[0], b_.CreateSelect(isZero, b_.getInt32(1), common));
      return b_.CreateOr(result(quotient, x[1]),
                         b_.CreateVectorSplat(e_.width, b_.CreateSExt(isZero, common->getType())));
    }
    V byZero = b_.CreateIsNull(x[1]);
    V overflows = b_.CreateAnd(b_.CreateICmpEQ(x[0], integer(x[0], uint64_t{1} << (ptx::bitsOf(type_) - 1))),
                               b_.CreateICmpEQ(x[1], integer(x[1], ~0ULL)));
    V divisor = b_.CreateSelect(isSigned_ ? b_.CreateOr(byZero, overflows) : byZero, integer(x[1], 1), x[1]);
    V quotient = nullptr;
    if (x[0]->getType()->isVectorTy() && !llvm::isa<llvm::Constant>(divisor) && ptx::bitsOf(type_) <= 32) {
      const auto toReal = [&](V value) {
        return b_.CreateCast(isSigned_ ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP, value,
                             Emitter::alike(b_.getDoubleTy(), value));
      };
      quotient = b_.CreateCast(isSigned_ ? llvm::Instruction::FPToSI : llvm::Instruction::FPToUI,
                               b_.CreateFDiv(toReal(x[0]), toReal(divisor)), x[0]->getType());
    } else {
      quotient = isSigned_ ? b_.CreateSDiv(x[0], divisor) : b_.CreateUDiv(x[0], divisor);
    }
    return b_.CreateSelect(byZero, integer(x[0], ~0ULL), result(quotient, divisor));
  });
}

/// `lop3`. Each source chooses between two halves of the table, and the builder folds the constant ones.
std::optional<Formula> Formulas::lookUp() {
  const ptx::Operand& table = e_.instruction().operands.back();
  if (!table.is(ptx::Operand::Kind::Integer)) return {};
  return of(4, [this, bits = table.value](Sources x) {
    Parts choices;
    for (unsigned n = 0; n < 8; ++n) choices.push_back(integer(x[0], (bits >> n & 1) != 0 ? ~uint64_t{0} : 0));
    for (V chooser : {x[2], x[1], x[0]}) {
      for (size_t n = 0; n < choices.size() / 2; ++n)
        choices[n] =
            b_.CreateXor(choices[2 * n], b_.CreateAnd(chooser, b_.CreateXor(choices[2 * n], choices[2 * n + 1])));
      choices.resize(choices.size() / 2);
    }
    return choices[0];
  });
}

/// `prmt` with constant selectors.
std::optional<Formula> Formulas::permutation() {
  const Shape selectors = e_.plan.shapeOf(e_.instruction().operands.back(), Type::B32);
  if (!selectors.isConstant() || !selectors.isUniform()) return {};
  return of(3, [this, all = selectors.offsets[0]](Sources x) {
    V result = integer(x[0], 0);
    for (uint64_t n = 0; n < 4; ++n) {
      const uint64_t selector = all >> 4 * n;
      V top = b_.CreateShl(x[selector >> 2 & 1], 24 - 8 * (selector & 3));
      result = b_.CreateOr(result,
                           b_.CreateShl(b_.CreateLShr((selector & 8) != 0 ? b_.CreateAShr(top, 7) : top, 24), 8 * n));
    }
    return result;
  });
}

/// `bfe` and `bfi`, of a constant field that lies within the value.
std::optional<Formula> Formulas::bitField() {
  const auto& operands = e_.instruction().operands;
  const ptx::Operand& position = operands[operands.size() - 2];
  const unsigned bits = ptx::bitsOf(type_);
  if (!position.is(ptx::Operand::Kind::Integer) || !operands.back().is(ptx::Operand::Kind::Integer)) return {};
  const auto first = static_cast<uint64_t>(position.value);
  const auto length = static_cast<uint64_t>(operands.back().value);
  if (first >= bits || length == 0 || length > bits - first) return {};
  return of(operands.size() - 1, [this, first, length, bits](Sources x) {
    if (mnemonic_.opcode == Opcode::Bfi) {
      const uint64_t field = ~uint64_t{0} >> (64 - length) << first;
      return b_.CreateOr(b_.CreateAnd(b_.CreateShl(x[0], first), integer(x[0], field)),
                         b_.CreateAnd(x[1], integer(x[1], ~field)));
    }
    V top = b_.CreateShl(x[0], bits - first - length);
    return isSigned_ ? b_.CreateAShr(top, bits - length) : b_.CreateLShr(top, bits - length);
  });
}

Formula Formulas::intrinsic(llvm::Intrinsic::ID id) {
  return of(2, [this, id](Sources x) { return b_.CreateBinaryIntrinsic(id, x[0], x[1]); });
}

std::optional<Formula> Formulas::integral() {
  const Opcode opcode = mnemonic_.opcode;
  if (opcode == Opcode::Mul || opcode == Opcode::Mad) return product();
  if (opcode == Opcode::Mul24 && has({"lo"})) {
    return of(2, [this](Sources x) {
      const auto low = [&](V a) {
        return isSigned_ ? b_.CreateAShr(b_.CreateShl(a, 8), 8) : b_.CreateAnd(a, 0xffffff);
      };
      return b_.CreateMul(low(x[0]), low(x[1]));
    });
  }
  if (opcode == Opcode::Cvta) {
    const uint64_t window = windowOf(mnemonic_.space());
    return of(
        1, [this, window](Sources x) { return b_.CreateAdd(x[0], integer(x[0], has({"to"}) ? 0 - window : window)); });
  }
  if (opcode == Opcode::Shf && mnemonic_.has("wrap")) {
    return of(3, [this](Sources x) {
      return b_.CreateIntrinsic(mnemonic_.has("l") ? llvm::Intrinsic::fshl : llvm::Intrinsic::fshr, {x[0]->getType()},
                                {x[1], x[0], x[2]});
    });
  }
  if (!has({})) return {};
  switch (opcode) {
    case Opcode::Add: return binary(llvm::Instruction::Add);
    case Opcode::Sub: return binary(llvm::Instruction::Sub);
    case Opcode::And: return binary(llvm::Instruction::And);
    case Opcode::Or: return binary(llvm::Instruction::Or);
    case Opcode::Xor: return binary(llvm::Instruction::Xor);
    case Opcode::Not: return of(1, [this](Sources x) { return b_.CreateNot(x[0]); });
    case Opcode::Neg: return of(1, [this](Sources x) { return b_.CreateNeg(x[0]); });
    case Opcode::Abs:
      return of(1, [this](Sources x) { return b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x[0], b_.getFalse()); });
    case Opcode::Popc:
      return of(1, [this](Sources x) {
        return e_.cast(b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, x[0]), b_.getInt32Ty());
      });
    case Opcode::Clz:
      return of(1, [this](Sources x) {
        return e_.cast(b_.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, x[0], b_.getFalse()), b_.getInt32Ty());
      });
    case Opcode::Brev:
      return of(1, [this](Sources x) { return b_.CreateUnaryIntrinsic(llvm::Intrinsic::bitreverse, x[0]); });
    case Opcode::Lop3: return lookUp();
    case Opcode::Prmt: return permutation();
    case Opcode::Sad:
      return of(3, [this](Sources x) {
        V isLess = b_.CreateICmp(isSigned_ ? CmpInst::ICMP_SLT : CmpInst::ICMP_ULT, x[0], x[1]);
        return b_.CreateAdd(x[2], b_.CreateSelect(isLess, b_.CreateSub(x[1], x[0]), b_.CreateSub(x[0], x[1])));
      });
    case Opcode::Dp4a:
      return of(3, [this](Sources x) {
        const auto byte = [&](size_t source, uint64_t n) {
          V top = b_.CreateShl(x[source], 24 - 8 * n);
          return ptx::isSigned(mnemonic_.types[source]) ? b_.CreateAShr(top, 24) : b_.CreateLShr(top, 24);
        };
        V sum = x[2];
        for (uint64_t n = 0; n < 4; ++n) sum = b_.CreateAdd(sum, b_.CreateMul(byte(0, n), byte(1, n)));
        return sum;
      });
    case Opcode::Bfe:
    case Opcode::Bfi: return bitField();
    case Opcode::Min: return intrinsic(isSigned_ ? llvm::Intrinsic::smin : llvm::Intrinsic::umin);
    case Opcode::Max: return intrinsic(isSigned_ ? llvm::Intrinsic::smax : llvm::Intrinsic::umax);
    case Opcode::Shl:
    case Opcode::Shr: return shift();
    case Opcode::Div:
    case Opcode::Rem: return division();
    default: return {};
  }
}

std::optional<Formula> Formulas::comparison() {
  struct Row {
    std::string_view name;
    CmpInst::Predicate real, whenSigned, whenUnsigned;
  };
  constexpr auto kNone = CmpInst::BAD_ICMP_PREDICATE;
  static constexpr std::array<Row, 14> kRows{{
      {"eq", CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, CmpInst::ICMP_EQ},
      {"ne", CmpInst::FCMP_ONE, CmpInst::ICMP_NE, CmpInst::ICMP_NE},
      {"lt", CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, CmpInst::ICMP_ULT},
      {"le", CmpInst::FCMP_OLE, CmpInst::ICMP_SLE, CmpInst::ICMP_ULE},
      {"gt", CmpInst::FCMP_OGT, CmpInst::ICMP_SGT, CmpInst::ICMP_UGT},
      {"ge", CmpInst::FCMP_OGE, CmpInst::ICMP_SGE, CmpInst::ICMP_UGE},
      {"equ", CmpInst::FCMP_UEQ, kNone, kNone},
      {"neu", CmpInst::FCMP_UNE, kNone, kNone},
      {"ltu", CmpInst::FCMP_ULT, kNone, kNone},
      {"leu", CmpInst::FCMP_ULE, kNone, kNone},
      {"gtu", CmpInst::FCMP_UGT, kNone, kNone},
      {"geu", CmpInst::FCMP_UGE, kNone, kNone},
      {"num", CmpInst::FCMP_ORD, kNone, kNone},
      {"nan", CmpInst::FCMP_UNO, kNone, kNone},
  }};
  const auto* row = std::ranges::find_if(kRows, [&](const Row& each) { return has({each.name}); });
  if (row == kRows.end()) return {};
  const CmpInst::Predicate predicate = isReal(type_) ? row->real : isSigned_ ? row->whenSigned : row->whenUnsigned;
  if (predicate == kNone) return {};
  Formula formula = of(2, [this, predicate](Sources x) { return b_.CreateCmp(predicate, x[0], x[1]); });
  formula.takesAnyNan = isReal(type_);
  return formula;
}

}  // namespace cudaemu::emulator::jit
