// The `.approx` instructions that are series. Each makes the steps of its twin in `instructions/approximate.cpp`.

#include <cmath>
#include <numbers>

#include "emulator/common/approximations.h"
#include "emulator/jit/llvm/formula.h"

namespace cudaemu::emulator::jit {

using V = llvm::Value*;

template <class T>
V Formulas::polynomial(V x, std::span<const T> coefficients) {
  V sum = real(x, coefficients[0]);
  for (const T each : coefficients.subspan(1)) sum = fused(sum, x, real(x, each));
  return sum;
}

V Formulas::powerOfTwo(V a) {
  using namespace exponential;
  V x = b_.CreateSelect(b_.CreateFCmpOGT(a, real(a, kLeast)), a, real(a, kLeast));
  x = b_.CreateSelect(b_.CreateFCmpOLT(x, real(a, kMost)), x, real(a, kMost));
  V shifted = b_.CreateFAdd(x, real(a, kShifter));
  V whole = b_.CreateSub(bitsOf(shifted), bitsOf(real(a, kShifter)));
  V result = polynomial<float>(b_.CreateFSub(x, b_.CreateFSub(shifted, real(a, kShifter))), kCoefficients);
  V half = b_.CreateAShr(whole, 1);
  for (V exponent : {half, b_.CreateSub(whole, half)}) {
    result =
        b_.CreateFMul(result, e_.cast(b_.CreateShl(b_.CreateAdd(exponent, integer(whole, 127)), 23), b_.getFloatTy()));
  }
  if (flushes_) result = b_.CreateSelect(b_.CreateFCmpOLT(result, real(a, 0x1p-126)), real(a, 0), result);
  return b_.CreateSelect(b_.CreateFCmpUNO(a, a), a, result);
}

V Formulas::logarithm(V a) {
  V isDenormal = b_.CreateFCmpOLT(a, real(a, 0x1p-126));
  V bits = bitsOf(b_.CreateSelect(isDenormal, b_.CreateFMul(a, real(a, 0x1p23)), a));
  V exponent = b_.CreateAShr(b_.CreateSub(bits, bitsOf(real(a, std::numbers::sqrt2_v<float> / 2))), 23);
  V factor = e_.cast(b_.CreateSub(bits, b_.CreateShl(exponent, 23)), b_.getFloatTy());
  V s = b_.CreateFDiv(b_.CreateFSub(factor, real(a, 1)), b_.CreateFAdd(factor, real(a, 1)));
  V whole = b_.CreateSub(exponent, b_.CreateSelect(isDenormal, integer(bits, 23), integer(bits, 0)));
  V result = fused(s, polynomial<float>(b_.CreateFMul(s, s), kLogarithmSeries), b_.CreateSIToFP(whole, a->getType()));
  V positive = b_.CreateSelect(b_.CreateFCmpOLT(a, real(a, INFINITY)), result, real(a, INFINITY));
  V other = b_.CreateSelect(b_.CreateFCmpOEQ(a, real(a, 0)), real(a, -INFINITY), real(a, NAN));
  return b_.CreateSelect(b_.CreateFCmpOGT(a, real(a, 0)), positive, other);
}

V Formulas::sine(V a, double phase) {
  V wide = b_.CreateFPExt(a, Emitter::alike(b_.getDoubleTy(), a));
  V turns = b_.CreateFAdd(b_.CreateFMul(wide, real(wide, std::numbers::inv_pi / 2)), real(wide, phase));
  V within = b_.CreateFSub(turns, b_.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, turns));
  V isFar = b_.CreateFCmpOGT(b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, within), real(wide, 0.25));
  V mirrored = b_.CreateFSub(b_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, real(wide, 0.5), within), within);
  V x = b_.CreateFMul(real(wide, 2 * std::numbers::pi), b_.CreateSelect(isFar, mirrored, within));
  return b_.CreateFPTrunc(b_.CreateFMul(x, polynomial<double>(b_.CreateFMul(x, x), kSineSeries)), a->getType());
}

V Formulas::upperWord(V a) {
  V bits = b_.CreateAnd(e_.cast(a, b_.getInt64Ty()), 0xffff'ffff'0000'0000);
  V isTiny = b_.CreateIsNull(b_.CreateAnd(bits, 0x7ff0'0000'0000'0000));
  V kept = e_.cast(b_.CreateSelect(isTiny, b_.CreateAnd(bits, uint64_t{1} << 63), bits), b_.getDoubleTy());
  return b_.CreateSelect(b_.CreateFCmpUNO(kept, kept), e_.cast(integer(bits, 0x7fff'ffff'0000'0000), b_.getDoubleTy()),
                         kept);
}

std::optional<Formula> Formulas::approximation() {
  using ptx::Opcode;
  const Opcode opcode = mnemonic_.opcode;
  if (!has({"approx"}) || (!flushes_ && e_.plan.flushesDenormals)) return {};
  if (type_ == ptx::Type::F64) {
    if (!flushes_) return {};
    return of(1, [this, opcode](Sources x) {
      V a = upperWord(x[0]);
      if (opcode == Opcode::Rsqrt) a = b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
      return upperWord(b_.CreateFDiv(real(a, 1), a));
    });
  }
  return of(1, [this, opcode](Sources x) {
    if (opcode == Opcode::Ex2) return withNan(powerOfTwo(x[0]), {});
    if (opcode == Opcode::Cos) return withNan(sine(x[0], 0.25), {});
    V a = flushed(x[0]);
    if (opcode == Opcode::Lg2) return withNan(logarithm(a), {});
    return withNan(b_.CreateSelect(b_.CreateFCmpOEQ(a, real(a, 0)), a, sine(a, 0)), {});
  });
}

}  // namespace cudaemu::emulator::jit
