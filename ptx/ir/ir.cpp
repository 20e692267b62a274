#include "ptx/ir/ir.h"

#include <algorithm>

#include "ptx/isa/target.h"

namespace cudaemu::ptx {
namespace {

void collectRegisters(const Operand& operand, std::vector<RegisterId>& registers) {
  if (operand.is(Operand::Kind::Register)) registers.push_back(operand.index);
  for (const Operand& element : operand.elements) collectRegisters(element, registers);
}

template <class Named>
const Named* findNamed(const std::vector<Named>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace

bool Instruction::hasDestination() const {
  if (operands.empty()) return false;
  if (opcode() == Opcode::Call) return operands[0].is(Operand::Kind::List);
  const std::string_view shape = factsOf(opcode()).operands;
  if (shape == "*") return operands[0].is(Operand::Kind::Register) || operands[0].is(Operand::Kind::Vector);
  return shape.starts_with('d') || shape.starts_with('x');
}

void Instruction::collectUses(std::vector<RegisterId>& uses) const {
  if (isGuarded()) uses.push_back(guard);
  const bool onlyWritten = hasDestination() && !factsOf(opcode()).operands.starts_with('x');
  for (size_t n = onlyWritten ? 1 : 0; n < operands.size(); ++n) collectRegisters(operands[n], uses);
}

void Instruction::collectDefinitions(std::vector<RegisterId>& definitions) const {
  if (hasDestination()) collectRegisters(operands[0], definitions);
}

bool Instruction::operator==(const Instruction& other) const {
  return mnemonic->spelling == other.mnemonic->spelling && operands == other.operands && guard == other.guard &&
         guardNegated == other.guardNegated && location == other.location;
}

RegisterId Function::declareRegisters(std::string registerName, Type type, std::optional<uint32_t> count) {
  const auto first = static_cast<RegisterId>(registerTypes.size());
  registerDeclarations.push_back({std::move(registerName), type, first, count});
  registerTypes.resize(first + count.value_or(1), type);
  return first;
}

RegisterId Function::addTemporary(Type type) {
  return declareRegisters("%$temporary" + std::to_string(registerTypes.size()), type);
}

std::string Function::registerName(RegisterId id) const {
  const auto& declaration =
      *std::prev(std::ranges::upper_bound(registerDeclarations, id, {}, &RegisterDeclaration::first));
  return declaration.count ? declaration.name + std::to_string(id - declaration.first) : declaration.name;
}

const FunctionDirective* Function::directive(std::string_view directiveName) const {
  return findNamed(directives, directiveName);
}

unsigned Module::architecture() const { return Target::of(targets).architecture; }

bool Module::isDebugBuild() const { return std::ranges::find(targets, "debug") != targets.end(); }

const Function* Module::findFunction(std::string_view name) const { return findNamed(functions, name); }

const DebugSection* Module::findSection(std::string_view name) const { return findNamed(sections, name); }

std::string Module::inlinedFunctionName(const SourceLocation& location) const {
  const DebugSection* strings = findSection(".debug_str");
  if (strings == nullptr || location.functionLabel.empty()) return {};
  const auto label = strings->labels.find(location.functionLabel);
  const uint64_t start = (label == strings->labels.end() ? 0 : label->second) + location.functionOffset;
  const auto begin = strings->bytes.begin() + static_cast<ptrdiff_t>(std::min<uint64_t>(start, strings->bytes.size()));
  return {begin, std::find(begin, strings->bytes.end(), 0)};
}

}  // namespace cudaemu::ptx
