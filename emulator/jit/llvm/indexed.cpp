#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/PatternMatch.h>

#include "emulator/jit/llvm/access.h"

namespace cudaemu::emulator::jit {
namespace {

using V = llvm::Value*;

/// One vector's addresses.
struct Sum {
  V index;
  bool isSigned;
  uint64_t scale = 1;
  std::vector<std::pair<V, uint64_t>> scalars{};  ///< Each with its factor.
};

std::optional<Sum> sumOf(V value, unsigned depth) {
  using namespace llvm::PatternMatch;
  constexpr uint64_t kLargestScale = 1 << 16;
  V first = nullptr;
  V second = nullptr;
  const llvm::APInt* number = nullptr;
  if (match(value, m_ZExtOrSExt(m_Value(first))) && first->getType()->getScalarSizeInBits() == 32)
    return Sum{first, llvm::isa<llvm::SExtInst>(value)};
  if (depth == 0) return std::nullopt;
  const bool subtracts = match(value, m_Sub(m_Value(first), m_Value(second)));
  if (subtracts || match(value, m_Add(m_Value(first), m_Value(second)))) {
    if (!subtracts && llvm::getSplatValue(first) != nullptr) std::swap(first, second);
    std::optional<Sum> sum = llvm::getSplatValue(second) != nullptr ? sumOf(first, depth - 1) : std::nullopt;
    if (sum) sum->scalars.emplace_back(llvm::getSplatValue(second), subtracts ? ~uint64_t{0} : 1);
    return sum;
  }
  const bool shifts = match(value, m_Shl(m_Value(first), m_APInt(number)));
  if (!shifts && !match(value, m_Mul(m_Value(first), m_APInt(number)))) return std::nullopt;
  const uint64_t factor = shifts ? uint64_t{1} << number->getLimitedValue(63) : number->getZExtValue();
  std::optional<Sum> sum = sumOf(first, depth - 1);
  if (!sum || factor == 0 || factor > kLargestScale / sum->scale) return std::nullopt;
  sum->scale *= factor;
  for (auto& scalar : sum->scalars) scalar.second *= factor;
  return sum;
}

}  // namespace

std::optional<Indexed> Indexed::of(Builder& b, const Parts& addresses, unsigned depth) {
  if (addresses[0]->getType()->getScalarSizeInBits() != 64) return std::nullopt;
  const std::optional<Sum> first = sumOf(addresses[0], depth);
  if (!first) return std::nullopt;
  Indexed indexed{b.getInt64(0), {}, first->isSigned, first->scale};
  for (V part : addresses) {
    const std::optional<Sum> sum = sumOf(part, depth);
    if (!sum || sum->isSigned != first->isSigned || sum->scale != first->scale || sum->scalars != first->scalars)
      return std::nullopt;
    indexed.indices.push_back(sum->index);
  }
  for (const auto& [scalar, factor] : first->scalars)
    indexed.base = b.CreateAdd(indexed.base, b.CreateMul(scalar, b.getInt64(factor)));
  return indexed;
}

}  // namespace cudaemu::emulator::jit
