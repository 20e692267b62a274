#include "ptx/passes/link.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ptx/ir/error.h"

namespace cudaemu::ptx {
namespace {

bool isDefinition(const Function& function) { return function.hasBody; }
bool isDefinition(const Variable& variable) { return variable.linkage != Linkage::Extern; }

/// Of the symbols that share a name, the strongest stays.
template <class Symbol>
int strengthOf(const Symbol& symbol) {
  return !isDefinition(symbol) ? 0 : symbol.linkage == Linkage::Visible ? 2 : 1;
}

/// Where one module's things lie in the linked one.
struct Placement {
  std::vector<uint32_t> variables;
  std::vector<uint32_t> functions;
  uint32_t firstFile = 0;
  std::string labelSuffix;

  void move(Operand& operand) const {
    if (operand.is(Operand::Kind::Global)) operand.index = variables[operand.index];
    if (operand.is(Operand::Kind::Function)) operand.index = functions[operand.index];
    for (Operand& element : operand.elements) move(element);
  }
  void move(Variable& variable) const {
    for (Relocation& relocation : variable.relocations) move(relocation.target);
  }
  void move(Function& function) const {
    for (Variable& variable : function.variables) move(variable);
    for (Instruction& instruction : function.instructions) {
      for (Operand& operand : instruction.operands) move(operand);
    }
    for (SourceLocation& location : function.locations) {
      location.file += firstFile;
      if (!location.functionLabel.empty() && !location.functionLabel.starts_with('.'))
        location.functionLabel += labelSuffix;
    }
  }
};

class Linker {
 public:
  explicit Linker(const std::vector<Module>& modules) {
    for (const Module& module : modules) {
      reserveNames(module.variables);
      reserveNames(module.functions);
    }
  }

  void add(Module module, size_t number) {
    Placement placement{assignPlaces(module.variables, linked_.variables, variables_, number),
                        assignPlaces(module.functions, linked_.functions, functions_, number),
                        linked_.files.empty() ? 0 : linked_.files.rbegin()->first + 1,
                        number == 0 ? "" : fmt::format("${}", number)};
    merge(module.variables, linked_.variables, placement.variables, placement);
    merge(module.functions, linked_.functions, placement.functions, placement);
    for (const auto& [from, to] : module.aliases) linked_.aliases[placement.functions[from]] = placement.functions[to];
    for (auto& [id, path] : module.files) linked_.files[placement.firstFile + id] = std::move(path);
    appendSections(module.sections, placement.labelSuffix);
    linked_.version = std::max(linked_.version, module.version);
    if (module.architecture() > linked_.architecture()) linked_.targets = module.targets;
  }

  Module take() { return std::move(linked_); }

 private:
  using Index = std::map<std::string, uint32_t>;

  template <class Symbol>
  void reserveNames(const std::vector<Symbol>& symbols) {
    for (const Symbol& symbol : symbols) {
      if (symbol.linkage != Linkage::Internal) names_.insert(symbol.name);
    }
  }

  /// Gives each symbol its place in `all`, where a new one is only a declaration so far.
  template <class Symbol>
  std::vector<uint32_t> assignPlaces(std::vector<Symbol>& symbols, std::vector<Symbol>& all, Index& index,
                                     size_t module) {
    std::vector<uint32_t> places;
    for (Symbol& symbol : symbols) {
      while (symbol.linkage == Linkage::Internal && !names_.insert(symbol.name).second)
        symbol.name += fmt::format("${}", module);
      const auto [entry, isNew] = index.try_emplace(symbol.name, all.size());
      if (isNew) all.emplace_back().linkage = Linkage::Extern;
      places.push_back(entry->second);
    }
    return places;
  }

  template <class Symbol>
  static void merge(std::vector<Symbol>& symbols, std::vector<Symbol>& all, const std::vector<uint32_t>& places,
                    const Placement& placement) {
    for (size_t n = 0; n < symbols.size(); ++n) {
      Symbol& known = all[places[n]];
      if (strengthOf(known) == 2 && strengthOf(symbols[n]) == 2)
        throw Error(fmt::format("two modules define '{}'", known.name));
      if (!known.name.empty() && strengthOf(symbols[n]) <= strengthOf(known)) continue;
      placement.move(symbols[n]);
      known = std::move(symbols[n]);
    }
  }

  void appendSections(std::vector<DebugSection>& sections, const std::string& suffix) {
    std::set<std::string> labels;
    std::map<std::string, uint64_t> starts;
    for (const DebugSection& section : sections) {
      for (const auto& [label, offset] : section.labels) labels.insert(label);
      if (linked_.findSection(section.name) == nullptr) linked_.sections.push_back({section.name});
      starts[section.name] = linked_.findSection(section.name)->bytes.size();
    }
    for (DebugSection& section : sections) {
      DebugSection& whole = *std::ranges::find(linked_.sections, section.name, &DebugSection::name);
      const uint64_t start = whole.bytes.size();
      whole.bytes.insert(whole.bytes.end(), section.bytes.begin(), section.bytes.end());
      for (const auto& [label, offset] : section.labels) whole.labels[label + suffix] = start + offset;
      for (DebugSection::Reference& reference : section.references) {
        reference.offset += start;
        if (starts.contains(reference.symbol)) reference.addend += static_cast<int64_t>(starts[reference.symbol]);
        if (labels.contains(reference.symbol)) reference.symbol += suffix;
        if (labels.contains(reference.minus)) reference.minus += suffix;
        whole.references.push_back(std::move(reference));
      }
    }
  }

  Module linked_;
  std::set<std::string> names_;
  Index variables_;
  Index functions_;
};

}  // namespace

Module link(std::vector<Module> modules) {
  Linker linker(modules);
  for (size_t n = 0; n < modules.size(); ++n) linker.add(std::move(modules[n]), n);
  return linker.take();
}

}  // namespace cudaemu::ptx
