#pragma once

#include <memory>
#include <optional>
#include <set>

#include "analysis/debug_info/debug_info.h"
#include "analysis/debugger/symbols/sources.h"
#include "ptx/passes/liveness.h"

// Between instructions and the source, in both directions.

namespace cudaemu::analysis::debugger {

class Symbols;

/// Where an instruction stands in one function, which may be inlined.
struct Place {
  std::string function;
  std::string file;  ///< Empty without line information, and then `line` is the PTX's.
  uint32_t line = 0;
  const Scope* scope = nullptr;  ///< The innermost that the function has there.
  uint64_t instance = 0;         ///< Tells the inlined calls of one function apart.
  bool isSystem = false;
  bool isDescribed = false;  ///< By DWARF.
};

/// Where the user wants to stop: at a function, perhaps of one file, a line of a file, or a line of the PTX.
struct Spec {
  std::string function{};
  std::string file{};  ///< Any end of a path.
  uint32_t line = 0;
};

/// One function's code, as the module has it or after the passes.
class CodeMap {
 public:
  struct Target {
    uint32_t position;
    size_t level;  ///< Indexes `at(position)`.
  };

  CodeMap(Symbols& symbols, uint32_t function, const ptx::Function& mapped);
  CodeMap(const CodeMap&) = delete;
  CodeMap& operator=(const CodeMap&) = delete;

  /// The function itself, and then the inlined calls that lead to the instruction.
  const std::vector<Place>& at(uint32_t position) const { return chains_[chainAt_[position]]; }
  /// Whether it has a line of its own, and is no part of the prologue.
  bool isStatement(uint32_t position) const { return isStatement_[position]; }
  /// The instructions at which a thread arrives there.
  std::vector<Target> find(const Spec& spec) const;

  bool isLive(ptx::RegisterId id, uint32_t position) const;
  /// Whether an instruction before `position` gives the register a value.
  bool isSetBefore(ptx::RegisterId id, uint32_t position) const { return firstDefinitions_[id] < position; }

  const uint32_t index;  ///< Among the module's functions.
  const ptx::Function& code;

 private:
  std::vector<Target> likeliest(std::vector<Target> targets) const;
  std::vector<Target> firstReached(const std::vector<Target>& targets) const;

  bool isOptimised_;
  ptx::ControlFlowGraph cfg_;
  mutable std::optional<ptx::Liveness> liveness_;
  std::vector<std::vector<Place>> chains_;
  std::vector<uint32_t> chainAt_;
  std::vector<bool> isStatement_;
  std::vector<uint32_t> firstDefinitions_;
};

/// What is known of one module's source.
class Symbols {
 public:
  Symbols(std::shared_ptr<const ptx::Module> code, Sources& sources);

  const ptx::Module& module() const { return *module_; }
  const DebugInfo& info() const { return info_; }
  /// Whether DWARF describes the function.
  bool describes(uint32_t function) const { return info_.functions.contains(function); }
  const Scope& scopeOf(uint32_t function);
  const std::vector<Variable>& globals();

  /// Moves a line that has no code to the next one in its function. Null if nothing here matches.
  std::optional<Spec> resolve(Spec spec);
  /// Of the code that a resolved spec finds first; for a function, with `isOpening`, of its declaration.
  std::optional<Place> placeOf(const Spec& spec, bool isOpening = false);
  /// The user's own, with the lines that have code.
  const std::map<std::string, std::set<uint32_t>>& files() { return index().files; }
  const std::set<std::string>& functionNames() { return index().functions; }

 private:
  struct Index {
    std::deque<CodeMap> maps;
    std::map<std::string, std::set<uint32_t>> files;
    std::set<std::string> functions;
    std::map<std::pair<std::string, std::string>, std::set<uint32_t>> lines;  ///< By file and function.
  };
  const Index& index();

  std::shared_ptr<const ptx::Module> module_;
  Sources& sources_;
  DebugInfo info_;
  std::map<uint32_t, Scope> guessed_;
  std::optional<std::vector<Variable>> globals_;
  std::optional<Index> index_;
};

bool isSameFile(std::string_view path, std::string_view wanted);
/// Whether `wanted` is the name, or is it without some namespaces or without template arguments.
bool isSameName(std::string_view name, std::string_view wanted);

}  // namespace cudaemu::analysis::debugger
