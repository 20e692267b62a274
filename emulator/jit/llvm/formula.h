#pragma once

#include "emulator/jit/llvm/emitter.h"
#include "emulator/jit/sites.h"

// The common arithmetic, inline. One formula serves a row's scalar and a vector alike. Tests hold each to the bits of
// the interpreter, which runs whatever has none.

namespace cudaemu::emulator::jit {

using Sources = llvm::ArrayRef<llvm::Value*>;

struct Formula {
  llvm::SmallVector<ptx::Type, 4> sources;
  std::function<llvm::Value*(Sources)> compute;
  bool takesAnyNan = false;
};

/// Finds the current instruction's formula, which is valid as long as this is.
class Formulas {
 public:
  explicit Formulas(Emitter& emitter);
  std::optional<Formula> find();

 private:
  using V = llvm::Value*;

  /// Whether these are all of its modifiers, `.ftz` apart.
  bool has(std::initializer_list<std::string_view> modifiers) const;
  bool keepsNanLoose() const;
  Formula of(size_t count, std::function<V(Sources)> compute) const {
    return {llvm::SmallVector<ptx::Type, 4>(count, type_), std::move(compute)};
  }

  // In integer_formulas.cpp.
  Formula binary(llvm::Instruction::BinaryOps operation);
  Formula intrinsic(llvm::Intrinsic::ID id);
  V wide(V value);
  std::optional<Formula> product();
  Formula shift();
  V quotientByOne(V dividends, V divisor);
  Formula division();
  std::optional<Formula> lookUp();
  std::optional<Formula> permutation();
  std::optional<Formula> bitField();
  std::optional<Formula> integral();
  std::optional<Formula> comparison();

  // In float_formulas.cpp.
  V withNan(V result, std::initializer_list<V> preferred);
  V flushed(V number);
  V extremum(V a, V b, bool isMax);
  V fused(V a, V b, V c);
  V bitsOf(V number);
  V fusedDown(Sources x);
  V exceedsSum(V number, Sources x);
  V toInteger(V number, ptx::Type to);
  std::optional<Formula> rounded();
  std::optional<Formula> floating();
  std::optional<Formula> fromReal(ptx::Type to);
  std::optional<Formula> conversion(ptx::Type to);
  /// Makes a formula that is right without `.ftz` right with it, if the CPU's mode allows.
  std::optional<Formula> withFlushing(std::optional<Formula> formula);

  // In approximations.cpp.
  template <class T>
  V polynomial(V x, std::span<const T> coefficients);
  V powerOfTwo(V a);
  V logarithm(V a);
  V sine(V a, double phase);
  V upperWord(V a);
  std::optional<Formula> approximation();

  Emitter& e_;
  Builder& b_;
  const ptx::Mnemonic& mnemonic_;
  ptx::Type type_;
  bool isSigned_;
  bool flushes_;
};

inline llvm::Value* real(llvm::Value* like, double value) { return llvm::ConstantFP::get(like->getType(), value); }

}  // namespace cudaemu::emulator::jit
