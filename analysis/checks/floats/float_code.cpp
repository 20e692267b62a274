#include "analysis/checks/floats/float_code.h"

#include <bit>
#include <utility>

#include "analysis/checks/floats/math_functions.h"
#include "analysis/checks/floats/silent_makers.h"

namespace cudaemu::analysis {
namespace {

using ptx::Family;
using ptx::Opcode;
using ptx::Operand;
using ptx::Space;

FloatCode::Step stepOf(const ptx::Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  const Family family = ptx::factsOf(opcode).family;
  const std::vector<ptx::Type>& types = instruction.mnemonic->types;
  const bool computes = family == Family::Arithmetic || family == Family::Convert || isProduct(opcode);
  if (computes && !types.empty() && floatFormatOf(types[0])) return {.computes = floatFormatOf(types[0])};
  if (family == Family::Compare) return {.carries = opcode == Opcode::Selp || opcode == Opcode::Slct};
  return {.carries = !computes || (!isProduct(opcode) && std::ranges::none_of(types, ptx::isFloat))};
}

bool mayTouch(const ptx::Instruction& instruction, bool global) {
  const std::vector<Space>& spaces = instruction.mnemonic->spaces;
  if (spaces.empty()) return global || ptx::factsOf(instruction.opcode()).family != Family::Texture;
  return global ? spaces[0] == Space::Global : spaces.back() != Space::Global && spaces.back() != Space::Const;
}

}  // namespace

bool isFloatImmediate(const Operand& operand) {
  return operand.is(Operand::Kind::Float32) || operand.is(Operand::Kind::Float64);
}

double floatOf(const Operand& operand) {
  return operand.is(Operand::Kind::Float32) ? std::bit_cast<float>(static_cast<uint32_t>(operand.value))
                                            : std::bit_cast<double>(operand.value);
}

bool isProduct(Opcode opcode) {
  return opcode == Opcode::Mma || opcode == Opcode::WmmaMma || opcode == Opcode::WgmmaMmaAsync;
}

size_t firstSourceOf(const ptx::Instruction& instruction) {
  return instruction.hasDestination() && instruction.opcode() != Opcode::WgmmaMmaAsync ? 1 : 0;
}

std::optional<FloatFormat> formatOfOperand(const ptx::Instruction& instruction, size_t n) {
  const std::vector<ptx::Type>& types = instruction.mnemonic->types;
  const auto format = [&](size_t index) { return index < types.size() ? floatFormatOf(types[index]) : std::nullopt; };
  switch (instruction.opcode()) {
    case Opcode::Cvt: return format(1);
    case Opcode::Mma: return n <= 3 ? format(n) : std::nullopt;
    case Opcode::WmmaMma: return types.size() != 2 ? format(n) : n == 3 ? format(1) : FloatFormat::F16;
    case Opcode::WgmmaMmaAsync:
      return n <= 1 && instruction.operands[n].is(Operand::Kind::Vector) ? format(n) : std::nullopt;
    default: return format(types.size() == 2 && n + 1 != instruction.operands.size() ? 1 : 0);
  }
}

FloatCode::FloatCode(const emulator::Kernel& kernel) : image(kernel.image().weak_from_this()) {
  std::vector<std::pair<size_t, std::vector<FloatFormats>>> routines;  // The first site, and the registers' formats.
  for (const emulator::Routine& routine : kernel.routines()) {
    const ptx::Function& code = routine.code;
    routines.emplace_back(steps_.size(), std::vector<FloatFormats>(code.registerTypes.size()));
    std::vector<bool>& isVariable = isVariable_[&routine];
    isVariable.resize(code.registerTypes.size());
    for (const ptx::Instruction& instruction : code.instructions) {
      steps_.push_back(stepOf(instruction));
      std::vector<ptx::RegisterId> results;
      if (instruction.opcode() != Opcode::Mov || !instruction.operands[1].isImmediate())
        instruction.collectDefinitions(results);
      for (const ptx::RegisterId id : results) isVariable[id] = true;
    }
    const std::span steps = std::span(steps_).last(code.instructions.size());
    if (!code.locations.empty() || kernel.image().module().isDebugBuild()) findMathFunctions(code, steps);
    findSilentMakers(kernel, code, steps);
  }
  for (bool hasLearnt = true; std::exchange(hasLearnt, false);) {
    for (size_t n = 0; n < routines.size(); ++n)
      hasLearnt |=
          spreadFormats(kernel.routines()[n].code, std::span(steps_).subspan(routines[n].first), routines[n].second);
  }
  hasSilentMakers_ = std::ranges::any_of(steps_, [](const Step& step) { return step.silence != Silence::None; });
  if (routines.size() == 1) findRows(kernel.entry().code);
}

void FloatCode::findRows(const ptx::Function& code) {
  const auto isGridSize = [](const Operand& each) {
    return each.is(Operand::Kind::Special) && each.special().kind == ptx::SpecialKind::Nctaid;
  };
  FloatFormats formats = 0;
  uint32_t lastStore = 0;
  bool storesInLoop = false;
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    const ptx::Instruction& instruction = code.instructions[position];
    if (instruction.hasEffect(ptx::kSuspends) || std::ranges::any_of(instruction.operands, isGridSize)) return;
    if (instruction.opcode() == Opcode::Bra)
      storesInLoop |= code.labels[instruction.operands[0].index].position <= lastStore;
    if (!instruction.hasEffect(ptx::kWrites) || !mayTouch(instruction, true)) continue;
    if (steps_[position].stores == 0) return;
    formats |= steps_[position].stores;
    lastStore = position;
  }
  if (storesInLoop && std::has_single_bit(formats)) formatOfRows_ = static_cast<FloatFormat>(std::countr_zero(formats));
}

bool FloatCode::isConstant(const emulator::Site& site, const Operand& operand) const {
  return operand.isImmediate() || (operand.is(Operand::Kind::Register) && !isVariable_.at(site.routine)[operand.index]);
}

bool FloatCode::spreadFormats(const ptx::Function& code, std::span<Step> steps, std::vector<FloatFormats>& byRegister) {
  bool hasLearnt = false;
  const auto add = [&](FloatFormats& known, FloatFormats more) {
    hasLearnt |= (more & ~known) != 0;
    known |= more;
  };
  for (size_t position = 0; position < code.instructions.size(); ++position) {
    const ptx::Instruction& instruction = code.instructions[position];
    const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
    Step& step = steps[position];
    FloatFormats carried = 0;
    for (const Operand& source : std::span(instruction.operands).subspan(firstSourceOf(instruction))) {
      for (const Operand& part : source.members())
        carried |= part.is(Operand::Kind::Register) ? byRegister[part.index] : 0;
    }
    const FloatFormats declared = mnemonic.types.empty() ? 0 : setOf(floatFormatOf(mnemonic.types[0]));
    const bool isArgument = code.isKernel && mnemonic.space() == Space::Param && instruction.opcode() == Opcode::Ld &&
                            instruction.operands[1].elements[0].index < code.parameters.size();
    if (instruction.hasEffect(ptx::kReads) && mayTouch(instruction, false) && !isArgument) carried |= spilled_;
    if (carried != 0 && declared != 0) carried = declared;
    if (instruction.hasEffect(ptx::kWrites)) {
      if (instruction.hasEffect(ptx::kReads)) carried |= declared;  // An atomic computes too.
      if (mayTouch(instruction, true)) step.stores = carried;
      if (mayTouch(instruction, false)) add(spilled_, carried);
    }
    if (!instruction.hasDestination()) continue;
    for (const Operand& result : instruction.operands[0].members()) {
      if (result.is(Operand::Kind::Register))
        add(byRegister[result.index], step.computes ? setOf(step.computes) : step.carries ? carried : 0);
    }
  }
  return hasLearnt;
}

}  // namespace cudaemu::analysis
