// The common arithmetic, inline. One formula serves a row's scalar and a vector alike. Tests hold each to the bits of
// the interpreter, which runs whatever is not here.

#include <algorithm>

#include "emulator/code/register_map.h"
#include "emulator/exponential.h"
#include "emulator/jit/llvm/emitter.h"
#include "emulator/memory/windows.h"

namespace cudaemu::emulator::jit {
namespace {

using llvm::CmpInst;
using ptx::Opcode;
using ptx::Type;
using V = llvm::Value*;
using Sources = llvm::ArrayRef<V>;

struct Formula {
  llvm::SmallVector<Type, 3> sources;
  std::function<V(Sources)> compute;
  bool takesAnyNan = false;
};

bool isInteger(Type type) {
  return !ptx::isFloat(type) && type != Type::U16x2 && type != Type::S16x2 && ptx::bitsOf(type) >= 8 &&
         ptx::bitsOf(type) <= 64 && ptx::classOf(type) != ptx::TypeClass::Opaque;
}

bool isReal(Type type) { return type == Type::F32 || type == Type::F64; }

V integer(V like, uint64_t value) {
  return llvm::ConstantInt::get(like->getType(), llvm::APInt(64, value).trunc(like->getType()->getScalarSizeInBits()));
}
V real(V like, double value) { return llvm::ConstantFP::get(like->getType(), value); }

class Formulas {
 public:
  explicit Formulas(Emitter& emitter)
      : e_(emitter),
        b_(emitter.b),
        mnemonic_(*emitter.instruction().mnemonic),
        type_(mnemonic_.types.back()),
        isSigned_(ptx::isSigned(type_)) {}

  std::optional<Formula> find() {
    const Opcode opcode = mnemonic_.opcode;
    if (!isInteger(type_) && !isReal(type_) && type_ != Type::Pred) return {};
    if (opcode == Opcode::Mov && has({})) return Formula{{type_}, [](Sources x) { return x[0]; }, keepsNanLoose()};
    if (opcode == Opcode::Selp)
      return Formula{
          {type_, type_, Type::Pred}, [this](Sources x) { return b_.CreateSelect(x[2], x[0], x[1]); }, keepsNanLoose()};
    if (opcode == Opcode::Setp) return comparison();
    if (opcode == Opcode::Cvt) return mnemonic_.types.size() == 2 ? conversion(mnemonic_.types[0]) : std::nullopt;
    return isReal(type_) ? floating() : integral();
  }

 private:
  bool has(std::initializer_list<std::string_view> modifiers) const {
    return std::ranges::equal(mnemonic_.modifiers, modifiers);
  }
  bool keepsNanLoose() const {
    const ptx::Operand& result = e_.instruction().operands[0];
    return type_ == Type::F32 && e_.plan.holdsOnlyCanonicalNans(result.index);
  }
  Formula of(size_t count, std::function<V(Sources)> compute) const {
    return {llvm::SmallVector<Type, 3>(count, type_), std::move(compute)};
  }
  Formula binary(llvm::Instruction::BinaryOps operation) {
    return of(2, [this, operation](Sources x) { return b_.CreateBinOp(operation, x[0], x[1]); });
  }
  V wide(V value) { return e_.cast(value, b_.getIntNTy(2 * ptx::bitsOf(type_)), isSigned_); }

  std::optional<Formula> product() {
    const bool adds = mnemonic_.opcode == Opcode::Mad;
    const unsigned bits = ptx::bitsOf(type_);
    if (!has({"lo"}) && !has({"wide"}) && !(has({"hi"}) && bits < 64)) return {};
    Formula formula = of(adds ? 3 : 2, [this, adds, bits](Sources x) {
      V result = has({"lo"}) ? b_.CreateMul(x[0], x[1]) : b_.CreateMul(wide(x[0]), wide(x[1]));
      if (has({"hi"})) result = b_.CreateTrunc(b_.CreateLShr(result, bits), x[0]->getType());
      return adds ? b_.CreateAdd(result, x[2]) : result;
    });
    if (adds && has({"wide"})) formula.sources[2] = bits == 16 ? Type::B32 : Type::B64;
    return formula;
  }

  Formula shift() {
    return {{type_, Type::U32}, [this](Sources x) {
              const unsigned bits = ptx::bitsOf(type_);
              V count = e_.cast(b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x[1], integer(x[1], bits - 1)),
                                x[0]->getType()->getScalarType());
              if (mnemonic_.opcode == Opcode::Shr && isSigned_) return b_.CreateAShr(x[0], count);
              V shifted = mnemonic_.opcode == Opcode::Shl ? b_.CreateShl(x[0], count) : b_.CreateLShr(x[0], count);
              return b_.CreateSelect(b_.CreateICmpULT(x[1], integer(x[1], bits)), shifted, integer(x[0], 0));
            }};
  }

  Formula division() {
    return of(2, [this](Sources x) {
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
      return b_.CreateSelect(
          byZero, integer(x[0], ~0ULL),
          mnemonic_.opcode == Opcode::Div ? quotient : b_.CreateSub(x[0], b_.CreateMul(quotient, divisor)));
    });
  }

  Formula intrinsic(llvm::Intrinsic::ID id) {
    return of(2, [this, id](Sources x) { return b_.CreateBinaryIntrinsic(id, x[0], x[1]); });
  }

  std::optional<Formula> integral() {
    const Opcode opcode = mnemonic_.opcode;
    if (opcode == Opcode::Mul || opcode == Opcode::Mad) return product();
    if (opcode == Opcode::Cvta) {
      const uint64_t window = windowOf(mnemonic_.space());
      return of(1, [this, window](Sources x) {
        return b_.CreateAdd(x[0], integer(x[0], has({"to"}) ? 0 - window : window));
      });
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
      case Opcode::Min: return intrinsic(isSigned_ ? llvm::Intrinsic::smin : llvm::Intrinsic::umin);
      case Opcode::Max: return intrinsic(isSigned_ ? llvm::Intrinsic::smax : llvm::Intrinsic::umax);
      case Opcode::Shl:
      case Opcode::Shr: return shift();
      case Opcode::Div:
      case Opcode::Rem: return division();
      default: return {};
    }
  }

  /// f32 NaNs are made canonical later. An f64 result takes the NaN of the last of `preferred` that is one.
  V withNan(V result, std::initializer_list<V> preferred) {
    if (type_ == Type::F32) return keepsNanLoose() ? result : e_.canonical(result);
    for (V operand : preferred) {
      V bits = e_.cast(operand, b_.getInt64Ty());
      result = b_.CreateSelect(b_.CreateFCmpUNO(operand, operand),
                               e_.cast(b_.CreateOr(bits, integer(bits, uint64_t{1} << 51)), b_.getDoubleTy()), result);
    }
    return result;
  }

  V extremum(V a, V b, bool isMax) {
    llvm::Type* bits = b_.getIntNTy(ptx::bitsOf(type_));
    V tie = e_.cast(
        b_.CreateBinOp(isMax ? llvm::Instruction::And : llvm::Instruction::Or, e_.cast(a, bits), e_.cast(b, bits)),
        a->getType()->getScalarType());
    V ordered = b_.CreateSelect(isMax ? b_.CreateFCmpOGT(a, b) : b_.CreateFCmpOLT(a, b), a, b);
    return b_.CreateSelect(b_.CreateFCmpUNO(b, b), a, b_.CreateSelect(b_.CreateFCmpOEQ(a, b), tie, ordered));
  }

  V fused(V a, V b, V c) { return b_.CreateIntrinsic(llvm::Intrinsic::fma, {a->getType()}, {a, b, c}); }
  V bitsOf(V number) { return e_.cast(number, b_.getInt32Ty()); }

  V powerOfTwo(V a, bool flushes) {
    using namespace exponential;
    V x = b_.CreateSelect(b_.CreateFCmpOGT(a, real(a, kLeast)), a, real(a, kLeast));
    x = b_.CreateSelect(b_.CreateFCmpOLT(x, real(a, kMost)), x, real(a, kMost));
    V shifted = b_.CreateFAdd(x, real(a, kShifter));
    V whole = b_.CreateSub(bitsOf(shifted), bitsOf(real(a, kShifter)));
    V fraction = b_.CreateFSub(x, b_.CreateFSub(shifted, real(a, kShifter)));
    V result = real(a, kCoefficients[0]);
    for (const float each : std::span(kCoefficients).subspan(1)) result = fused(result, fraction, real(a, each));
    V half = b_.CreateAShr(whole, 1);
    for (V exponent : {half, b_.CreateSub(whole, half)}) {
      result = b_.CreateFMul(result,
                             e_.cast(b_.CreateShl(b_.CreateAdd(exponent, integer(whole, 127)), 23), b_.getFloatTy()));
    }
    if (flushes) result = b_.CreateSelect(b_.CreateFCmpOLT(result, real(a, 0x1p-126)), real(a, 0), result);
    return b_.CreateSelect(b_.CreateFCmpUNO(a, a), a, result);
  }

  /// `fma.rm`, which every `expf` holds, without the cost of changing the CPU's rounding mode. A double holds the
  /// product exactly, and the two-sum gives the rest, which shows whether rounding to nearest went up.
  V fusedDown(Sources x) {
    const auto widen = [&](V value) { return b_.CreateFPExt(value, Emitter::alike(b_.getDoubleTy(), value)); };
    V nearest = b_.CreateFNeg(fused(b_.CreateFNeg(x[0]), x[1], b_.CreateFNeg(x[2])));  // Sums to -0.
    V product = b_.CreateFMul(widen(x[0]), widen(x[1]));
    V sum = b_.CreateFAdd(product, widen(x[2]));
    V part = b_.CreateFSub(sum, product);
    V rest = b_.CreateFAdd(b_.CreateFSub(product, b_.CreateFSub(sum, part)), b_.CreateFSub(widen(x[2]), part));
    V wentUp = b_.CreateFCmpOLT(b_.CreateFAdd(b_.CreateFSub(sum, widen(nearest)), rest), real(sum, 0));
    V bits = bitsOf(nearest);
    V lower = b_.CreateSub(bits, b_.CreateOr(b_.CreateAShr(bits, 31), 1));
    return b_.CreateSelect(wentUp, e_.cast(lower, b_.getFloatTy()), nearest);
  }

  std::optional<Formula> floating() {
    const Opcode opcode = mnemonic_.opcode;
    if (type_ == Type::F32 && opcode == Opcode::Ex2 && (has({"approx"}) || has({"approx", "ftz"}))) {
      return Formula{{type_}, [this](Sources x) { return withNan(powerOfTwo(x[0], mnemonic_.has("ftz")), {}); }, true};
    }
    if (type_ == Type::F32 && opcode == Opcode::Fma && has({"rm"})) {
      return Formula{{type_, type_, type_}, [this](Sources x) { return withNan(fusedDown(x), {}); }, true};
    }
    const bool isApproximate = has({"approx"}) && type_ == Type::F32 &&
                               (opcode == Opcode::Rcp || opcode == Opcode::Sqrt || opcode == Opcode::Rsqrt);
    if (!has({}) && !has({"rn"}) && !isApproximate) return {};
    const auto root = [this](V x) { return b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x); };
    std::optional<Formula> formula;
    switch (opcode) {
      case Opcode::Add:
        formula = of(2, [this](Sources x) { return withNan(b_.CreateFAdd(x[0], x[1]), {x[1]}); });
        break;
      case Opcode::Sub:
        formula = of(2, [this](Sources x) { return withNan(b_.CreateFSub(x[0], x[1]), {x[1]}); });
        break;
      case Opcode::Mul:
        formula = of(2, [this](Sources x) { return withNan(b_.CreateFMul(x[0], x[1]), {x[1]}); });
        break;
      case Opcode::Div:
        formula = of(2, [this](Sources x) { return withNan(b_.CreateFDiv(x[0], x[1]), {x[0]}); });
        break;
      case Opcode::Fma:
      case Opcode::Mad:
        formula = of(3, [this](Sources x) { return withNan(fused(x[0], x[1], x[2]), {x[2], x[1]}); });
        break;
      case Opcode::Neg: formula = of(1, [this](Sources x) { return withNan(b_.CreateFNeg(x[0]), {x[0]}); }); break;
      case Opcode::Abs:
        formula =
            of(1, [this](Sources x) { return withNan(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0]), {x[0]}); });
        break;
      case Opcode::Rcp:
        formula = of(1, [this](Sources x) { return withNan(b_.CreateFDiv(real(x[0], 1), x[0]), {}); });
        break;
      case Opcode::Sqrt: formula = of(1, [this, root](Sources x) { return withNan(root(x[0]), {}); }); break;
      case Opcode::Rsqrt:
        formula = of(1, [this, root](Sources x) { return withNan(b_.CreateFDiv(real(x[0], 1), root(x[0])), {}); });
        break;
      case Opcode::Min:
      case Opcode::Max:
        if (type_ == Type::F32)
          formula =
              of(2, [this, opcode](Sources x) { return withNan(extremum(x[0], x[1], opcode == Opcode::Max), {}); });
        break;
      default: break;
    }
    if (formula) formula->takesAnyNan = true;
    return formula;
  }

  std::optional<Formula> comparison() {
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

  std::optional<Formula> conversion(Type to) {
    llvm::Type* element = e_.typeOf(to);
    if (isInteger(to) && isInteger(type_) && has({}))
      return of(1, [this, element](Sources x) { return e_.cast(x[0], element, isSigned_); });
    if (isReal(to) && isInteger(type_) && has({"rn"})) {
      return of(1, [this, element](Sources x) {
        return b_.CreateCast(isSigned_ ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP, x[0],
                             Emitter::alike(element, x[0]));
      });
    }
    if (to == Type::F32 && type_ == Type::F32 && has({"sat"})) {
      const auto saturate = [this](Sources x) {
        V positive = b_.CreateSelect(b_.CreateFCmpOGT(x[0], real(x[0], 0)), x[0], real(x[0], 0));
        return b_.CreateSelect(b_.CreateFCmpOLT(positive, real(x[0], 1)), positive, real(x[0], 1));
      };
      return Formula{{type_}, saturate, true};
    }
    if (to == Type::S32 && type_ == Type::F32 && has({"rzi"})) {
      const auto truncate = [this, element](Sources x) {
        V fits = b_.CreateFCmpOLT(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0]), real(x[0], 0x1p31));
        V cut = b_.CreateFPToSI(b_.CreateSelect(fits, x[0], real(x[0], 0)), Emitter::alike(element, x[0]));
        cut = b_.CreateSelect(b_.CreateFCmpOGE(x[0], real(x[0], 0x1p31)), integer(cut, 0x7fffffff), cut);
        return b_.CreateSelect(b_.CreateFCmpOLE(x[0], real(x[0], -0x1p31)), integer(cut, 0x80000000), cut);
      };
      return Formula{{type_}, truncate, true};
    }
    if (to == Type::F64 && type_ == Type::F32 && has({}))
      return of(1, [this, element](Sources x) { return b_.CreateFPExt(x[0], Emitter::alike(element, x[0])); });
    if (to == Type::F32 && type_ == Type::F64 && has({"rn"}))
      return of(1, [this, element](Sources x) { return b_.CreateFPTrunc(x[0], Emitter::alike(element, x[0])); });
    return {};
  }

  Emitter& e_;
  Builder& b_;
  const ptx::Mnemonic& mnemonic_;
  Type type_;
  bool isSigned_;
};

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

}  // namespace

bool emitArithmetic(Emitter& e) {
  const ptx::Instruction& instruction = e.instruction();
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.types.empty() || mnemonic.vectorSize != 1 || !instruction.operands[0].is(ptx::Operand::Kind::Register))
    return false;
  Formulas formulas(e);
  const std::optional<Formula> formula = formulas.find();
  if (!formula || formula->sources.size() + 1 != instruction.operands.size()) return false;
  llvm::SmallVector<Value, 3> sources;
  for (const Type type : formula->sources) {
    std::optional<Value> source = e.read(instruction.operands[sources.size() + 1], type, formula->takesAnyNan);
    if (!source) return false;
    sources.push_back(std::move(*source));
  }

  const ptx::RegisterId id = instruction.operands[0].index;
  const Shape& shape = e.plan.shapeOf(id);
  const bool isPredicate = e.plan.code.registerTypes[id] == Type::Pred;
  Value result{shape.isRegular() ? shape : Shape::varying(), {}};
  const auto computeFrom = [&](const auto& part) {
    Parts operands;
    for (size_t n = 0; n < sources.size(); ++n) operands.push_back(part(n));
    result.parts.push_back(formula->compute(operands));
  };
  if (shape.isRegular()) {
    for (size_t n = 0; n < sources.size(); ++n) {
      if (shape.bits == 64 && ptx::bitsOf(formula->sources[n]) == 32 &&
          sources[n].shape.flatRows().value_or(kWarpSize) > shape.rows)
        guardAgainstWrapping(e, sources[n], ptx::isSigned(formula->sources[n]));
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
      const bool isMask = formula->sources[n] == Type::Pred;
      vectors.push_back(!isMask                        ? e.vectorsOf(sources[n])
                        : sources[n].shape.isRegular() ? Parts(e.vectors(), sources[n].parts[0])
                                                       : e.truthsOf(sources[n].parts[0]));
    }
    for (unsigned part = 0; part < e.vectors(); ++part) computeFrom([&](size_t n) { return vectors[n][part]; });
    if (isPredicate) result.parts = {e.toMask(result.parts)};
  }
  e.write(instruction.operands[0], std::move(result), ptx::isSigned(mnemonic.types[0]));
  return true;
}

}  // namespace cudaemu::emulator::jit
