#include "analysis/checks/floats/cpu_flags.h"

#include <bit>
#include <cmath>
#include <utility>

namespace cudaemu::analysis {
namespace {

using ptx::Family;
using ptx::Opcode;
using ptx::Operand;

/// Whether it may make a NaN or an infinity without the CPU's own arithmetic, clear the flags by a change of mode, or
/// let the block leave its worker while it waits.
bool escapesFlags(const ptx::Instruction& instruction, const FloatCode::Step& step) {
  using enum Opcode;
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const auto has = [&](const char* modifier) { return mnemonic.has(modifier); };
  const auto isNarrow = [](ptx::Type type) {
    return ptx::isFloat(type) && type != ptx::Type::F32 && type != ptx::Type::F64;
  };
  const auto isCoefficient = [](const Operand& each) { return isFloatImmediate(each) && each.value != 0; };
  if (std::ranges::any_of(std::array{"ftz", "rz", "rm", "rp", "approx", "full"}, has)) return true;
  if (mnemonic.semantics.ordering != ptx::Ordering::Weak && instruction.hasEffect(ptx::kReads)) return true;
  if (instruction.opcode() == Nanosleep) return true;
  if (ptx::factsOf(instruction.opcode()).family == Family::Async) return true;
  if (step.isOfMathFunction && std::ranges::any_of(instruction.operands, isCoefficient)) return true;
  constexpr std::array kNative{Add, Sub, Mul, Fma, Div, Rcp, Sqrt, Neg, Abs, Min, Max, Cvt};
  return step.computes &&
         (std::ranges::count(kNative, instruction.opcode()) == 0 || std::ranges::any_of(mnemonic.types, isNarrow));
}

/// The JIT knows a launch's dimensions, and what it works out from constants raises no flag when the kernel runs.
class Constants {
 public:
  Constants(const ptx::Function& code, std::span<const FloatCode::Step> steps)
      : mayBeKnown_(code.registerTypes.size()) {
    for (bool hasLearnt = true; std::exchange(hasLearnt, false);) {
      for (size_t n = 0; n < steps.size(); ++n) {
        std::vector<ptx::RegisterId> results;
        if (mayFold(code.instructions[n], steps[n])) code.instructions[n].collectDefinitions(results);
        for (const ptx::RegisterId id : results) {
          hasLearnt |= !mayBeKnown_[id];
          mayBeKnown_[id] = true;
        }
      }
    }
  }

  /// Constants give no NaN or infinity but by a division, a root, or a huge one among them.
  bool mayMakeNonFinite(const ptx::Instruction& instruction, const FloatCode::Step& step) const {
    const Opcode opcode = instruction.opcode();
    const bool isPartial = opcode == Opcode::Div || opcode == Opcode::Rcp || opcode == Opcode::Sqrt;
    return std::ranges::any_of(instruction.operands, isHuge) ||
           (step.computes && isPartial && mayFold(instruction, step));
  }

 private:
  static bool isHuge(const Operand& operand) {
    if (!isFloatImmediate(operand)) return false;
    const double value = operand.is(Operand::Kind::Float32) ? std::bit_cast<float>(static_cast<uint32_t>(operand.value))
                                                            : std::bit_cast<double>(operand.value);
    return std::isfinite(value) && std::abs(value) > 1e9;
  }

  bool mayFold(const ptx::Instruction& instruction, const FloatCode::Step& step) const {
    using enum ptx::Space;
    const ptx::Space space = instruction.mnemonic->space();
    if (instruction.opcode() == Opcode::Ld) return space != Global && space != Shared && space != Param;
    const auto isKnown = [&](const Operand& each) {
      return !each.is(Operand::Kind::Register) || mayBeKnown_[each.index];
    };
    const auto sources = std::span(instruction.operands).subspan(firstSourceOf(instruction));
    // One source can settle a choice, or a product of integers.
    return step.computes ? std::ranges::all_of(sources, isKnown) : std::ranges::any_of(sources, isKnown);
  }

  std::vector<bool> mayBeKnown_;  ///< By register.
};

}  // namespace

bool flagsTellAll(const ptx::Function& code, std::span<const FloatCode::Step> steps) {
  const Constants constants(code, steps);
  for (size_t n = 0; n < steps.size(); ++n) {
    const ptx::Instruction& instruction = code.instructions[n];
    if (escapesFlags(instruction, steps[n]) || constants.mayMakeNonFinite(instruction, steps[n])) return false;
  }
  return true;
}

}  // namespace cudaemu::analysis
