#include "ptx/passes/fuse_multiply_add.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/ir/cfg.h"
#include "ptx/passes/rewrite.h"

namespace cudaemu::ptx {
namespace {

/// Whether `instruction` is float arithmetic that leaves its rounding to the assembler.
bool isPlain(const Instruction& instruction, Opcode opcode, size_t operands) {
  const Mnemonic& mnemonic = *instruction.mnemonic;
  if (mnemonic.opcode != opcode || mnemonic.types.size() != 1 || !isFloat(mnemonic.types[0])) return false;
  if (instruction.operands.size() != operands || !instruction.operands[0].is(Operand::Kind::Register)) return false;
  return std::ranges::all_of(mnemonic.modifiers, [&](const std::string& modifier) {
    return modifier == "ftz" || (modifier == "sat" && opcode != Opcode::Mul);
  });
}

class Fusion {
 public:
  explicit Fusion(Function& function)
      : function_(function),
        code_(function.instructions),
        cfg_(function),
        definitions_(function.registerTypes.size()),
        users_(function.registerTypes.size()) {
    std::vector<RegisterId> registers;
    for (uint32_t position = 0; position < code_.size(); ++position) {
      registers.clear();
      code_[position].collectDefinitions(registers);
      for (const RegisterId id : registers) definitions_[id].push_back(position);
      registers.clear();
      code_[position].collectUses(registers);
      for (const RegisterId id : registers) users_[id].push_back(position);
    }
  }

  void run() {
    for (uint32_t position = 0; position < code_.size(); ++position) {
      if (!isPlain(code_[position], Opcode::Mul, 3)) continue;
      Product product{position};
      if (!findSums(product, position, false) || product.sums.empty()) continue;
      for (const Sum& sum : product.sums) {
        const auto [owner, isFirst] = owners_.try_emplace(sum.position, position);
        if (!isFirst && sum.operand == 1) owner->second = position;
      }
      products_.push_back(std::move(product));
    }
    for (const Product& product : products_) fuse(product);
    if (!replacements_.empty()) splice();
  }

 private:
  struct Sum {
    uint32_t position;
    unsigned operand;  ///< Which operand is the product.
    bool negated;      ///< It arrives through a `neg`.
  };
  struct Product {
    uint32_t position;
    std::vector<Sum> sums{};
    std::vector<uint32_t> negations{};
  };

  /// Follows the result of the instruction at `source`. Fails if it has any use but a sum.
  bool findSums(Product& product, uint32_t source, bool negated) const {
    const RegisterId result = code_[source].operands[0].index;
    const Mnemonic& mul = *code_[product.position].mnemonic;
    if (code_[source].isGuarded() || definitions_[result].size() != 1) return false;
    for (const uint32_t position : users_[result]) {
      const Instruction& user = code_[position];
      if (user.mnemonic->types != mul.types || user.mnemonic->has("ftz") != mul.has("ftz")) return false;
      if (isPlain(user, Opcode::Add, 3) || isPlain(user, Opcode::Sub, 3)) {
        if (user.operands[1] == user.operands[2]) return false;
        product.sums.push_back({position, user.operands[1] == Operand::ofRegister(result) ? 1U : 2U, negated});
      } else if (!negated && isPlain(user, Opcode::Neg, 2) && mul.types[0] != Type::BF16x2 &&
                 mul.types[0] != Type::BF16) {
        product.negations.push_back(position);
        if (!findSums(product, position, true)) return false;
      } else {
        return false;
      }
    }
    return true;
  }

  bool holdsUntilSums(const Operand& factor, const Product& product) const {
    if (!factor.is(Operand::Kind::Register)) return true;
    const auto& definitions = definitions_[factor.index];
    const auto next = std::ranges::lower_bound(definitions, product.position);
    return std::ranges::all_of(product.sums, [&](const Sum& sum) {
      return sum.position > product.position && cfg_.blockAt[sum.position] == cfg_.blockAt[product.position] &&
             (next == definitions.end() || *next >= sum.position);
    });
  }

  /// Appends `spelling t, source` to what replaces the instruction at `position`, and returns the new register `t`.
  Operand compute(uint32_t position, const std::string& spelling, const Operand& source) {
    const Instruction& original = code_[position];
    const Operand result =
        Operand::ofRegister(function_.addTemporary(function_.registerTypes[original.operands[0].index]));
    replacements_[position].push_back(
        {Mnemonic::parse(spelling), {result, source}, kNone, false, original.location, original.line});
    return result;
  }

  Operand negate(uint32_t position, const Operand& value) {
    if (value.is(Operand::Kind::Float32) || value.is(Operand::Kind::Float64)) {
      return {.kind = value.kind,
              .value = value.value ^ (value.is(Operand::Kind::Float32) ? int64_t{1} << 31 : INT64_MIN)};
    }
    return compute(position, fmt::format("neg.{}", nameOf(code_[position].mnemonic->types[0])), value);
  }

  void fuse(const Product& product) {
    const auto isOwn = [&](const Sum& sum) { return owners_.at(sum.position) == product.position; };
    if (std::ranges::none_of(product.sums, isOwn)) return;
    const Instruction& mul = code_[product.position];
    const Type type = mul.mnemonic->types[0];
    const auto keep = [&](const Operand& factor) {
      return holdsUntilSums(factor, product) ? factor
                                             : compute(product.position, fmt::format("mov.b{}", bitsOf(type)), factor);
    };
    const Operand a = keep(mul.operands[1]);
    const Operand b = keep(mul.operands[2]);
    auto& replacement = replacements_[product.position];
    if (std::ranges::all_of(product.sums, isOwn)) {
      for (const uint32_t negation : product.negations) replacements_[negation].clear();
    } else {
      replacement.push_back(mul);
    }
    for (const Sum& sum : product.sums) {
      if (!isOwn(sum)) continue;
      Instruction fma = code_[sum.position];
      const bool subtracts = fma.opcode() == Opcode::Sub;
      const Operand& other = fma.operands[3 - sum.operand];
      const Operand factor = sum.negated != (subtracts && sum.operand == 2) ? negate(sum.position, b) : b;
      const Operand addend = subtracts && sum.operand == 1 ? negate(sum.position, other) : other;
      fma.mnemonic = Mnemonic::parse("fma.rn" + fma.mnemonic->spelling.substr(3));
      fma.operands = {fma.operands[0], a, factor, addend};
      replacements_[sum.position].push_back(std::move(fma));
    }
  }

  void splice() {
    rewrite(function_, [&](uint32_t position, Instruction instruction, std::vector<Instruction>& code) {
      const auto found = replacements_.find(position);
      if (found == replacements_.end()) return code.push_back(std::move(instruction));
      std::ranges::move(found->second, std::back_inserter(code));
    });
  }

  Function& function_;
  std::vector<Instruction>& code_;
  ControlFlowGraph cfg_;
  std::vector<std::vector<uint32_t>> definitions_;  ///< Positions, by register.
  std::vector<std::vector<uint32_t>> users_;
  std::vector<Product> products_;
  std::map<uint32_t, uint32_t> owners_;  ///< From a sum to the product that it takes in.
  std::map<uint32_t, std::vector<Instruction>> replacements_;
};

}  // namespace

void fuseMultiplyAdd(Function& function) {
  if (std::ranges::any_of(function.instructions,
                          [](const Instruction& each) { return isPlain(each, Opcode::Mul, 3); })) {
    Fusion(function).run();
  }
}

}  // namespace cudaemu::ptx
