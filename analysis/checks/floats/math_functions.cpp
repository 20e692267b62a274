// nvcc gives all of a math function the place of the statement that calls it, or in a debug build none. What tells it
// from the user's own code is that one place holds a whole polynomial, or the many branches of a remainder.

#include "analysis/checks/floats/math_functions.h"

#include <cmath>
#include <set>

namespace cudaemu::analysis {
namespace {

using ptx::Opcode;
using ptx::Operand;

bool comparesFloats(const ptx::Instruction& instruction) {
  return instruction.opcode() == Opcode::Setp && ptx::isFloat(instruction.mnemonic->types[0]);
}

/// As a math function asks whether its argument is a pole, such as a divisor of zero.
bool testsForPole(const ptx::Instruction& instruction) {
  const auto has = [&](const char* comparison) { return instruction.mnemonic->has(comparison); };
  return comparesFloats(instruction) && (has("eq") || has("neu") || has("leu"));
}

bool isFiniteImmediate(const Operand& operand) { return isFloatImmediate(operand) && std::isfinite(floatOf(operand)); }

/// The instructions that have one line and column.
struct Statement {
  void add(const ptx::Instruction& instruction) {
    const Opcode opcode = instruction.opcode();
    const bool scales = opcode == Opcode::Mul && std::ranges::any_of(instruction.operands, isFloatImmediate);
    terms += opcode == Opcode::Fma || scales ? 1 : 0;
    branches += opcode == Opcode::Bra ? 1 : 0;
    hasExponential |= opcode == Opcode::Ex2;
    if (opcode == Opcode::Setp) tests.push_back(&instruction);
    for (const Operand& operand : instruction.operands) {
      if (isFiniteImmediate(operand)) coefficients.insert(operand.value);
    }
  }
  /// An unrolled loop has many terms too, but they repeat their coefficients.
  bool hasPolynomial() const { return terms >= 4 && coefficients.size() >= 4; }
  bool mayHaveRemainder() const { return branches >= 6; }
  /// Whether a `selp` is a math function's and not the user's, as in `i < n ? tanhf(x) : -INFINITY`. The functions give
  /// -inf only at a pole, and only those of doubles test their argument's bits.
  bool hasOwnTest(const ptx::Instruction& choice) const {
    const bool masks = std::ranges::any_of(
        choice.operands, [](const Operand& each) { return isFloatImmediate(each) && floatOf(each) == -INFINITY; });
    return std::ranges::any_of(tests, [&](const ptx::Instruction* test) {
      return test->operands[0] == choice.operands[3] &&
             (masks ? testsForPole(*test) : comparesFloats(*test) || choice.mnemonic->types[0] == ptx::Type::F64);
    });
  }

  unsigned terms = 0;
  unsigned branches = 0;
  bool hasExponential = false;
  std::set<int64_t> coefficients;
  std::vector<const ptx::Instruction*> tests;
};

bool choosesNan(const ptx::Instruction& instruction) {
  return (instruction.opcode() == Opcode::Selp || instruction.opcode() == Opcode::Mov) &&
         isFloatImmediate(instruction.operands[1]) && std::isnan(floatOf(instruction.operands[1]));
}

bool testsForZero(const ptx::Instruction& instruction) {
  return testsForPole(instruction) && isFloatImmediate(instruction.operands[2]) && instruction.operands[2].value == 0;
}

}  // namespace

void findMathFunctions(const ptx::Function& code, std::span<FloatCode::Step> steps) {
  std::map<ptx::SourceLocation, Statement> statements;
  const auto statementAt = [&](size_t n) -> Statement& {
    const uint32_t location = code.instructions[n].location;
    return statements[location == ptx::kNone ? ptx::SourceLocation{} : code.locations[location]];
  };
  for (size_t n = 0; n < steps.size(); ++n) statementAt(n).add(code.instructions[n]);
  for (size_t n = 0; n < steps.size(); ++n) {
    const ptx::Instruction& instruction = code.instructions[n];
    const Statement& statement = statementAt(n);
    const bool isOwnChoice = instruction.opcode() == Opcode::Selp && statement.hasOwnTest(instruction);
    steps[n].isOfMathFunction = statement.hasPolynomial() && (steps[n].computes || isOwnChoice);
    steps[n].isOfExponential = statement.hasExponential;
    if (steps[n].isOfMathFunction || !statement.mayHaveRemainder() || !choosesNan(instruction)) continue;
    // A remainder tests its divisor just before.
    for (size_t test = n - std::min<size_t>(n, 4); test < n; ++test) {
      if (!testsForZero(code.instructions[test])) continue;
      steps[test].silence = FloatCode::Silence::Divisor;
      steps[n].isOfMathFunction = steps[n].isOfRemainder = true;
    }
  }
}

}  // namespace cudaemu::analysis
