#include "analysis/checks/floats/silent_makers.h"

#include <cmath>
#include <utility>

#include "analysis/checks/floats/values.h"

namespace cudaemu::analysis {
namespace {

using ptx::Opcode;
using ptx::Operand;
using Silence = FloatCode::Silence;

/// Whether its result is never further from zero than its sources, or 1.
bool cannotGrow(Opcode opcode) {
  using enum Opcode;
  return std::ranges::count(std::array{Min, Max, Neg, Abs, Copysign, Tanh}, opcode) != 0;
}

std::span<const Operand> sourcesOf(const ptx::Instruction& instruction) {
  return std::span(instruction.operands).subspan(firstSourceOf(instruction));
}

/// What the registers may hold as the JIT compiles, which knows a launch's dimensions and inlines calls.
class Constants {
 public:
  Constants(const emulator::Kernel& kernel, const ptx::Function& code, std::span<const FloatCode::Step> steps)
      : code_(code), traits_(code.registerTypes.size()) {
    for (const emulator::Routine& routine : kernel.routines()) {
      for (const ptx::Instruction& instruction : routine.code.instructions) {
        for (const Operand& operand : instruction.operands)
          passed_ |= isFloatImmediate(operand) ? traitsOf(operand) : 0;
      }
    }
    for (bool hasLearnt = true; std::exchange(hasLearnt, false);) {
      for (size_t n = 0; n < steps.size(); ++n) {
        const unsigned traits = traitsOfResults(code.instructions[n], steps[n]);
        std::vector<ptx::RegisterId> results;
        code.instructions[n].collectDefinitions(results);
        for (const ptx::RegisterId id : results) {
          hasLearnt |= (traits & ~traits_[id]) != 0;
          traits_[id] |= traits;
        }
      }
    }
  }

  /// Finite constants give no NaN or infinity but by a division, a root, or a huge one among them.
  bool mayFoldToNonFinite(const ptx::Instruction& instruction) const {
    const Opcode opcode = instruction.opcode();
    const bool isPartial =
        std::ranges::count(std::array{Opcode::Div, Opcode::Rcp, Opcode::Sqrt, Opcode::Rsqrt, Opcode::Ex2}, opcode) != 0;
    return hasOnly(instruction, kKnown) && (isPartial || has(instruction, kHuge));
  }
  bool hasNonFinite(const ptx::Instruction& instruction) const { return has(instruction, kNonFinite); }

 private:
  static constexpr unsigned kKnown = 1;  ///< And finite.
  static constexpr unsigned kHuge = 2;
  static constexpr unsigned kNonFinite = 4;  ///< From a `mov` of an immediate.

  unsigned traitsOf(const Operand& operand) const {
    if (operand.is(Operand::Kind::Register)) return traits_[operand.index];
    if (!isFloatImmediate(operand)) return kKnown;
    const double value = floatOf(operand);
    return !std::isfinite(value) ? kNonFinite : std::abs(value) > 1e9 ? kKnown | kHuge : kKnown;
  }
  bool has(const ptx::Instruction& instruction, unsigned trait) const {
    return std::ranges::any_of(sourcesOf(instruction), [&](const Operand& each) { return traitsOf(each) & trait; });
  }
  bool hasOnly(const ptx::Instruction& instruction, unsigned trait) const {
    return std::ranges::all_of(sourcesOf(instruction), [&](const Operand& each) { return traitsOf(each) & trait; });
  }

  unsigned traitsOfResults(const ptx::Instruction& instruction, const FloatCode::Step& step) const {
    using enum ptx::Space;
    const Opcode opcode = instruction.opcode();
    if (opcode == Opcode::Ld) {
      const ptx::Space space = instruction.mnemonic->space();
      const bool isArgument =
          code_.isKernel && space == Param && instruction.operands[1].elements[0].index < code_.parameters.size();
      return space == Global || space == Shared || isArgument ? 0 : kKnown | (passed_ & kHuge);
    }
    if (opcode == Opcode::Mov) return traitsOf(instruction.operands[1]);
    const unsigned huge = has(instruction, kHuge) ? kHuge : 0;
    // What computes with a huge one is silent, so the JIT leaves it to the interpreter.
    if (step.computes) return hasOnly(instruction, kKnown) ? kKnown | (cannotGrow(opcode) ? huge : 0) : 0;
    if (opcode == Opcode::Shfl) return traitsOf(instruction.operands[1]) & ~kNonFinite;
    if (opcode == Opcode::Selp)
      return (traitsOf(instruction.operands[1]) | traitsOf(instruction.operands[2])) & ~kNonFinite;
    return has(instruction, kKnown) ? kKnown | huge : 0;  // One source can settle a product of integers.
  }

  const ptx::Function& code_;
  std::vector<unsigned> traits_;  ///< By register.
  unsigned passed_ = 0;           ///< Those of all the kernel's immediates, which calls and local memory may pass on.
};

Silence silenceOf(const ptx::Instruction& instruction, const FloatCode::Step& step, const Constants& constants) {
  const Opcode opcode = instruction.opcode();
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const ptx::Type type = mnemonic.types.empty() ? ptx::Type::B32 : mnemonic.types[0];
  const bool isNarrow =
      floatFormatOf(type) && type != ptx::Type::F32 && type != ptx::Type::F32x2 && type != ptx::Type::F64;
  const bool isSumInMemory = instruction.hasEffect(ptx::kReads) && instruction.hasEffect(ptx::kWrites);
  if (isNarrow && (isSumInMemory || isProduct(opcode))) return Silence::Unseen;
  if (step.isOfMathFunction && !step.isOfRemainder && constants.hasNonFinite(instruction)) return Silence::Constant;
  if (!step.computes || cannotGrow(opcode) || mnemonic.has("sat") || mnemonic.has("satfinite")) return step.silence;
  if (opcode == Opcode::Lg2) return Silence::Logarithm;
  const bool widens = opcode == Opcode::Cvt && ptx::isFloat(mnemonic.types.back()) &&
                      floatFormatOf(mnemonic.types.back()) <= FloatFormat::F16;
  if (isNarrow) return widens ? Silence::None : Silence::Narrowing;
  return !isProduct(opcode) && constants.mayFoldToNonFinite(instruction) ? Silence::Folding : Silence::None;
}

/// The largest of an integer operand's magnitudes.
double largestInteger(const OperandValues& values, ptx::Type type, emulator::Mask lanes) {
  const unsigned spare = 64 - ptx::bitsOf(type);
  double largest = 0;
  for (const unsigned lane : emulator::LanesOf{lanes}) {
    const uint64_t top = values[lane] << spare;
    const double value = ptx::isSigned(type) ? static_cast<double>(static_cast<int64_t>(top) >> spare)
                                             : static_cast<double>(top >> spare);
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// It works the instruction out for the largest finite magnitude of each source.
bool mayOverflow(const emulator::WarpView& warp, const ptx::Instruction& instruction, FloatFormat result,
                 emulator::Mask lanes) {
  const Opcode opcode = instruction.opcode();
  double bound = 0;
  for (size_t n = 1; n < instruction.operands.size(); ++n) {
    OperandValues values;
    values.read(warp, instruction.operands[n]);
    const std::optional<FloatFormat> format = formatOfOperand(instruction, n);
    const double size = isFloatImmediate(instruction.operands[n]) ? std::abs(floatOf(instruction.operands[n]))
                        : format                                  ? values.largestFinite(*format, lanes)
                                 : largestInteger(values, instruction.mnemonic->types.back(), lanes);
    const bool multiplies = n == 2 && (opcode == Opcode::Mul || opcode == Opcode::Fma);
    if (std::isfinite(size))
      bound = opcode == Opcode::Cvt ? std::max(bound, size) : multiplies ? bound * size : bound + size;
  }
  if (opcode == Opcode::Ex2) return bound >= (result == FloatFormat::F16 ? 15 : 127);
  return bound > (result == FloatFormat::F16 ? 0x1.ffcp15 : 0x1.fep127);
}

emulator::Mask lanesWhere(const emulator::WarpView& warp, const Operand& predicate) {
  const emulator::Mask lanes = warp.predicate(warp.frame().routine->slots[predicate.index]);
  return predicate.negated ? ~lanes : lanes;
}

/// Whether some lane takes the constant, and for no NaN or infinity among its other sources.
bool takesConstant(const FloatCode& code, const emulator::WarpView& warp, const emulator::Site& site,
                   emulator::Mask lanes) {
  const ptx::Instruction& instruction = *site.instruction;
  const bool chooses = instruction.opcode() == Opcode::Selp;
  emulator::Mask takers = 0;
  for (size_t n = 1; n < (chooses ? 3 : instruction.operands.size()); ++n) {
    const std::optional<FloatFormat> format = formatOfOperand(instruction, n);
    const bool isConstant = code.isConstant(site, instruction.operands[n]);
    if (!format || (chooses && !isConstant)) continue;
    OperandValues values;
    values.read(warp, instruction.operands[n]);
    const FloatFields fields(
        isFloatImmediate(instruction.operands[n]) && values.bits == 64 ? FloatFormat::F64 : *format, values.bits);
    if (!isConstant) {
      for (const unsigned lane : emulator::LanesOf{lanes})
        lanes &= fields.hasNonFinite(values[lane]) ? ~emulator::laneBit(lane) : lanes;
    } else if (fields.hasNonFinite(values[emulator::firstLane(warp.active)])) {
      const emulator::Mask firsts = chooses ? lanesWhere(warp, instruction.operands[3]) : emulator::kAllLanes;
      takers |= chooses && n == 2 ? ~firsts : firsts;
    }
  }
  return (takers & lanes) != 0;
}

}  // namespace

void findSilentMakers(const emulator::Kernel& kernel, const ptx::Function& code, std::span<FloatCode::Step> steps) {
  const Constants constants(kernel, code, steps);
  for (size_t n = 0; n < steps.size(); ++n) steps[n].silence = silenceOf(code.instructions[n], steps[n], constants);
}

bool mayMakeSilently(const FloatCode& code, const emulator::WarpView& warp, const emulator::Site& site) {
  const ptx::Instruction& instruction = *site.instruction;
  const emulator::Mask lanes = executingLanes(warp, instruction);
  const auto firstSource = [&] {
    OperandValues values;
    values.read(warp, instruction.operands[1]);
    return values;
  };
  switch (code[site].silence) {
    case Silence::None:
    case Silence::Folding: return false;  // The JIT leaves a watched instruction to the interpreter.
    case Silence::Logarithm: {
      const OperandValues values = firstSource();
      emulator::Mask outside = 0;  // Negative, zero or flushed to it.
      for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane)
        outside |= static_cast<int32_t>(values.narrow[lane]) < 0x00800000 ? emulator::laneBit(lane) : 0;
      return (outside & lanes) != 0;
    }
    case Silence::Narrowing: return mayOverflow(warp, instruction, *code[site].computes, lanes);
    case Silence::Constant: return takesConstant(code, warp, site, lanes);
    case Silence::Divisor: return (firstSource().zeros() & lanes) != 0;
    case Silence::Unseen: break;
  }
  return lanes != 0;
}

}  // namespace cudaemu::analysis
