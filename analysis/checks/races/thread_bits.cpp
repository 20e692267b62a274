#include "analysis/checks/races/thread_bits.h"

#include <algorithm>
#include <optional>

#include "emulator/tool/tool.h"

namespace cudaemu::analysis {
namespace {

constexpr uint32_t kAllBits = UINT32_MAX;

bool isFollowed(const ptx::Instruction& instruction) {
  using enum ptx::Opcode;
  constexpr std::array kOpcodes{Mov, And, Or, Xor, Not, Shl, Shr, Bfe, Setp, Shfl};
  constexpr std::array kTypes{ptx::Type::Pred, ptx::Type::B32, ptx::Type::U32, ptx::Type::S32};
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  return std::ranges::count(kOpcodes, mnemonic.opcode) != 0 && mnemonic.types.size() == 1 &&
         std::ranges::count(kTypes, mnemonic.types[0]) != 0 && !instruction.isGuarded() &&
         instruction.operands.size() >= 2 && instruction.operands[0].is(ptx::Operand::Kind::Register);
}

/// For two numbers that are not negative.
std::optional<bool> compareByOrder(const ptx::Mnemonic& setp, uint32_t a, uint32_t b) {
  if (setp.has("lt") || setp.has("ge")) return (a < b) == setp.has("lt");
  if (setp.has("gt") || setp.has("le")) return (a > b) == setp.has("gt");
  return std::nullopt;
}

}  // namespace

ThreadBits::ThreadBits(const ptx::Function& code, unsigned threads) : registers_(code.registerTypes.size()) {
  std::vector<ptx::RegisterId> results;
  for (const ptx::Instruction& instruction : code.instructions) instruction.collectDefinitions(results);
  std::vector<unsigned> definitions(registers_.size());
  for (const ptx::RegisterId id : results) ++definitions[id];

  for (const ptx::Instruction& instruction : code.instructions) {
    if (!isFollowed(instruction) || definitions[instruction.operands[0].index] != 1) continue;
    const ptx::RegisterId id = instruction.operands[0].index;
    const uint32_t width = code.registerTypes[id] == ptx::Type::Pred ? 1 : kAllBits;
    Register result;
    for (unsigned thread = 0; thread < threads; ++thread) {
      const Bits bits = evaluate(instruction, thread);
      result.byThread.push_back({bits.known | ~width, bits.ones & width});
      result.whollyKnown[thread] = result.byThread.back().known == kAllBits;
      result.knownNotZero[thread] = result.byThread.back().ones != 0;
    }
    if (std::ranges::any_of(result.byThread, [&](Bits bits) { return (bits.known & width) != 0; }))
      registers_[id] = std::move(result);
  }
}

Threads ThreadBits::mayBe(bool value, ptx::RegisterId predicate) const {
  const Register& known = registers_[predicate];
  return value ? known.knownNotZero | ~known.whollyKnown : ~known.knownNotZero;
}

Threads ThreadBits::mayRun(const ptx::Instruction& instruction) const {
  return instruction.isGuarded() ? mayBe(!instruction.guardNegated, instruction.guard) : Threads().set();
}

ThreadBits::Bits ThreadBits::of(const ptx::Operand& operand, unsigned thread) const {
  using Kind = ptx::Operand::Kind;
  if (operand.negated) return {};
  if (operand.is(Kind::Integer)) return {kAllBits, static_cast<uint32_t>(operand.value)};
  if (operand.is(Kind::Special) && operand.special().component == 0) {
    if (operand.special().kind == ptx::SpecialKind::Tid) return {kAllBits, thread};
    if (operand.special().kind == ptx::SpecialKind::Laneid) return {kAllBits, thread % emulator::kWarpSize};
  }
  const bool isKnown = operand.is(Kind::Register) && !registers_[operand.index].byThread.empty();
  return isKnown ? registers_[operand.index].byThread[thread] : Bits{};
}

ThreadBits::Bits ThreadBits::evaluate(const ptx::Instruction& instruction, unsigned thread) const {
  using enum ptx::Opcode;
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const auto source = [&](size_t n) {
    return n < instruction.operands.size() ? of(instruction.operands[n], thread) : Bits{};
  };
  const auto isSmall = [](Bits bits) { return bits.known == kAllBits && bits.ones < 32; };
  const Bits a = source(1);
  const Bits b = source(2);
  const uint32_t both = a.known & b.known;
  const bool isSigned = mnemonic.types[0] == ptx::Type::S32;
  switch (mnemonic.opcode) {
    case Mov: return a;
    case Not: return {a.known, a.known & ~a.ones};
    case And: return {both | (a.known & ~a.ones) | (b.known & ~b.ones), a.ones & b.ones};
    case Or: return {both | a.ones | b.ones, a.ones | b.ones};
    case Xor: return {both, (a.ones ^ b.ones) & both};
    case Shl: return isSmall(b) ? Bits{~(~a.known << b.ones), a.ones << b.ones} : Bits{};
    case Shr: return isSmall(b) && !isSigned ? Bits{~(~a.known >> b.ones), a.ones >> b.ones} : Bits{};
    case Bfe: {
      if (!isSmall(b) || !isSmall(source(3)) || isSigned) return {};
      const uint32_t field = (1U << source(3).ones) - 1;
      return {~(~a.known >> b.ones & field), a.ones >> b.ones & field};
    }
    case Shfl: {  // This is how Triton tells ptxas that a warp's index is the same in all its lanes.
      const bool broadcasts = mnemonic.has("idx") && isSmall(b) && isSmall(source(3)) && source(3).ones == 31;
      return broadcasts ? of(instruction.operands[1], thread - thread % emulator::kWarpSize + b.ones) : Bits{};
    }
    default: break;
  }
  if (instruction.operands.size() != 3) return {};
  std::optional<bool> holds;
  if (mnemonic.has("eq") || mnemonic.has("ne")) {
    const bool differ = ((a.ones ^ b.ones) & both) != 0;
    if (differ || both == kAllBits) holds = differ == mnemonic.has("ne");
  } else if (both == kAllBits && (a.ones | b.ones) <= INT32_MAX) {
    holds = compareByOrder(mnemonic, a.ones, b.ones);
  }
  return holds ? Bits{kAllBits, *holds ? 1U : 0U} : Bits{};
}

}  // namespace cudaemu::analysis
