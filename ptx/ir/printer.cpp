#include "ptx/ir/printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;

template <class Range, class Print>
std::string join(const Range& range, std::string_view separator, Print printOne) {
  std::string text;
  for (const auto& element : range) {
    if (&element != &*std::begin(range)) text += separator;
    text += printOne(element);
  }
  return text;
}

std::string offsetText(int64_t offset) { return offset == 0 ? "" : fmt::format("+{}", offset); }

std::string_view linkageText(Linkage linkage) {
  constexpr std::array<std::string_view, 5> kNames{"", ".visible ", ".extern ", ".weak ", ".common "};
  return kNames[static_cast<size_t>(linkage)];
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c >= ' ' && c < 127 ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
  }
  return result + '"';
}

/// Prints what needs names from a module, and from one of its functions.
class Printer {
 public:
  Printer(const Module& module, const Function& function) : module_(module), function_(function) {}

  std::string instruction(const Instruction& instruction) const {
    std::string text;
    if (instruction.isGuarded())
      text = fmt::format("@{}{} ", instruction.guardNegated ? "!" : "", function_.registerName(instruction.guard));
    text += instruction.mnemonic->spelling;
    return instruction.operands.empty() ? text : text + ' ' + operands(instruction.operands);
  }

  std::string variable(const Variable& variable) const {
    std::string text = fmt::format("{}.{} ", linkageText(variable.linkage), nameOf(variable.space));
    if (variable.managed) text += ".attribute(.managed) ";
    if (variable.alignment != bytesOf(variable.type) * variable.vectorSize)
      text += fmt::format(".align {} ", variable.alignment);
    if (variable.vectorSize > 1) text += fmt::format(".v{} ", variable.vectorSize);
    text += fmt::format(".{} ", nameOf(variable.type));
    if (!variable.pointerAttributes.empty()) text += variable.pointerAttributes + ' ';
    text += variable.name;
    if (variable.length) text += *variable.length == 0 ? "[]" : fmt::format("[{}]", *variable.length);
    return variable.initializer.empty() ? text : text + " = " + initializer(variable);
  }

  std::string heading() const {
    const auto list = [&](const std::vector<Operand>& parameters) {
      return '(' + join(parameters, ", ", [&](const Operand& p) { return parameter(p); }) + ')';
    };
    std::string text = fmt::format("{}{} ", linkageText(function_.linkage), function_.isKernel ? ".entry" : ".func");
    if (!function_.returns.empty()) text += list(function_.returns) + ' ';
    return text + function_.name + list(function_.parameters);
  }

  std::string directives(bool onlyNoreturn) const {
    std::string text;
    for (const FunctionDirective& directive : function_.directives) {
      if (onlyNoreturn && directive.name != "noreturn") continue;
      text += fmt::format("\n.{} {}", directive.name,
                          join(directive.values, ", ", [](int64_t v) { return std::to_string(v); }));
    }
    return text;
  }

  std::string body() const {
    std::string text = "{\n" + declarations();
    std::vector<uint32_t> labels(function_.labels.size());
    std::iota(labels.begin(), labels.end(), 0);
    std::ranges::stable_sort(labels, {}, [&](uint32_t id) { return function_.labels[id].position; });
    auto next = labels.begin();
    uint32_t current = kNone;
    for (uint32_t position = 0; position <= function_.instructions.size(); ++position) {
      for (; next != labels.end() && function_.labels[*next].position == position; ++next)
        text += label(function_.labels[*next]);
      if (position == function_.instructions.size()) break;
      const Instruction& here = function_.instructions[position];
      if (here.location != current && here.location != kNone) text += location(current = here.location);
      text += fmt::format("\t{};\n", instruction(here));
    }
    return text + "}\n";
  }

 private:
  std::string operands(std::span<const Operand> all, std::string_view separator = ", ") const {
    return join(all, separator, [&](const Operand& each) { return operand(each); });
  }

  std::string operand(const Operand& operand) const {
    const auto bits = static_cast<uint64_t>(operand.value);
    switch (operand.kind) {
      case Kind::Register: {
        std::string name = function_.registerName(operand.index);
        if (operand.selector[0] != 0) name += fmt::format(".{}", std::data(operand.selector));
        if (!operand.negated) return name;
        return (function_.registerTypes[operand.index] == Type::Pred ? '!' : '-') + name;
      }
      case Kind::Special: return nameOf(operand.special());
      case Kind::Integer: return std::to_string(operand.value);
      case Kind::Float32: return fmt::format("0f{:08X}", bits);
      case Kind::Float64: return fmt::format("0d{:016X}", bits);
      case Kind::Global: return module_.variables[operand.index].name + offsetText(operand.value);
      case Kind::Local: return function_.variables[operand.index].name + offsetText(operand.value);
      case Kind::Function: return module_.functions[operand.index].name;
      case Kind::Label: return function_.labels[operand.index].name;
      case Kind::Sink: return "_";
      case Kind::Vector: return '{' + operands(operand.elements) + '}';
      case Kind::Pair: return operands(operand.elements, "|");
      case Kind::List: return '(' + operands(operand.elements) + ')';
      case Kind::Address: break;
    }
    const auto rest = std::span(operand.elements).subspan(1);
    return fmt::format("[{}{}{}{}]", this->operand(operand.elements[0]), offsetText(operand.value),
                       rest.empty() ? "" : ", ", operands(rest));
  }

  std::string parameter(const Operand& parameter) const {
    if (parameter.is(Kind::Local)) return variable(function_.variables[parameter.index]);
    return fmt::format(".reg .{} {}", nameOf(function_.registerTypes[parameter.index]),
                       function_.registerName(parameter.index));
  }

  std::string address(const Relocation& relocation) const {
    Operand base = relocation.target;
    base.value = 0;
    std::string text = relocation.generic ? "generic(" + operand(base) + ')' : operand(base);
    text += offsetText(relocation.target.value);
    return relocation.byte < 0 ? text : fmt::format("{:#x}({})", uint64_t{0xff} << 8 * relocation.byte, text);
  }

  std::string initializer(const Variable& variable) const {
    const unsigned size = bytesOf(variable.type);
    auto relocation = variable.relocations.begin();
    std::vector<std::string> values;
    for (size_t offset = 0; offset < variable.initializer.size(); offset += size) {
      Operand value{.kind = Kind::Integer};
      if (variable.type == Type::F32) value.kind = Kind::Float32;
      if (variable.type == Type::F64) value.kind = Kind::Float64;
      std::memcpy(&value.value, &variable.initializer[offset], std::min<size_t>(size, sizeof value.value));
      const bool isAddress = relocation != variable.relocations.end() && relocation->offset == offset;
      values.push_back(isAddress ? address(*relocation++) : operand(value));
    }
    std::string text;
    for (size_t n = 0; n < values.size(); n += variable.vectorSize) {
      const auto group = std::span(values).subspan(n, std::min<size_t>(variable.vectorSize, values.size() - n));
      const std::string inner = join(group, ", ", std::identity{});
      text += (n == 0 ? "" : ", ") + (variable.vectorSize > 1 ? '{' + inner + '}' : inner);
    }
    return variable.length ? '{' + text + '}' : text;
  }

  std::string declarations() const {
    const auto isParameter = [&](const Operand& name) {
      return std::ranges::count(function_.parameters, name) + std::ranges::count(function_.returns, name) != 0;
    };
    std::string text;
    for (uint32_t index = 0; index < function_.variables.size(); ++index) {
      if (!isParameter({.kind = Kind::Local, .index = index}))
        text += fmt::format("\t{};\n", variable(function_.variables[index]));
    }
    for (const RegisterDeclaration& declaration : function_.registerDeclarations) {
      if (!declaration.count && isParameter(Operand::ofRegister(declaration.first))) continue;
      const std::string count = declaration.count ? fmt::format("<{}>", *declaration.count) : "";
      text += fmt::format("\t.reg .{} {}{};\n", nameOf(declaration.type), declaration.name, count);
    }
    return text;
  }

  std::string label(const Label& label) const {
    if (!label.directive.empty()) return fmt::format("{}: {};\n", label.name, label.directive);
    if (label.targets.empty()) return label.name + ":\n";
    const auto name = [&](uint32_t target) { return function_.labels[target].name; };
    return fmt::format("{}: .branchtargets {};\n", label.name, join(label.targets, ", ", name));
  }

  /// `inlined_at` means the latest `.loc` of that position, so the callers' come first.
  std::string location(uint32_t index) const {
    const SourceLocation& at = function_.locations[index];
    const std::string text = fmt::format("\t.loc {} {} {}", at.file, at.line, at.column);
    if (at.inlinedAt == kNone) return text + '\n';
    const SourceLocation& caller = function_.locations[at.inlinedAt];
    return fmt::format("{}{}, function_name {}{}, inlined_at {} {} {}\n", location(at.inlinedAt), text,
                       at.functionLabel, offsetText(at.functionOffset), caller.file, caller.line, caller.column);
  }

  const Module& module_;
  const Function& function_;
};

std::string printSection(const DebugSection& section) {
  std::multimap<uint64_t, std::string_view> labels;
  for (const auto& [name, offset] : section.labels) labels.emplace(offset, name);
  auto label = labels.begin();
  auto reference = section.references.begin();
  std::string text = fmt::format("\n.section {}\n{{", section.name);
  unsigned bytesOnLine = 0;
  for (uint64_t offset = 0;;) {
    for (; label != labels.end() && label->first <= offset; ++label, bytesOnLine = 0)
      text += fmt::format("\n{}:", label->second);
    if (offset >= section.bytes.size()) return text + "\n}\n";
    if (reference != section.references.end() && reference->offset == offset) {
      text += fmt::format("\n.b{} {}{}{}{}", 8 * reference->size, reference->symbol,
                          reference->minus.empty() ? "" : "-", reference->minus, offsetText(reference->addend));
      offset += reference++->size;
      bytesOnLine = 0;
    } else {
      text += fmt::format("{}{}", bytesOnLine++ % 32 == 0 ? "\n.b8 " : ",", section.bytes[offset++]);
    }
  }
}

}  // namespace

std::string print(const Module& module) {
  std::string text = fmt::format(".version {}.{}\n.target {}\n.address_size 64\n\n", module.version / 10,
                                 module.version % 10, join(module.targets, ", ", std::identity{}));
  for (const Function& function : module.functions) {
    const Printer printer(module, function);
    text += printer.heading() + printer.directives(function.hasBody) + ";\n";
  }
  const Function none;
  for (const Variable& variable : module.variables) text += Printer(module, none).variable(variable) + ";\n";
  for (const Function& function : module.functions) {
    const Printer printer(module, function);
    if (function.hasBody)
      text += fmt::format("\n{}{}\n{}", printer.heading(), printer.directives(false), printer.body());
  }
  for (const auto& [alias, target] : module.aliases) {
    text += fmt::format(".alias {}, {};\n", module.functions[alias].name, module.functions[target].name);
  }
  for (const auto& [number, path] : module.files) text += fmt::format(".file {} {}\n", number, quoted(path));
  for (const DebugSection& section : module.sections) text += printSection(section);
  return text;
}

std::string print(const Module& module, const Function& function, const Instruction& instruction) {
  return Printer(module, function).instruction(instruction);
}

}  // namespace cudaemu::ptx
