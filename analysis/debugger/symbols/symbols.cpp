#include "analysis/debugger/symbols/symbols.h"

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/debugger/symbols/declarations.h"

namespace cudaemu::analysis::debugger {
namespace {

using ptx::kNone;

const Scope& innermost(const Scope& function, uint32_t ptxLine) {
  for (const Scope* scope = &function;;) {
    const auto inner =
        std::ranges::find_if(scope->children, [&](const Scope* each) { return each->range.contains(ptxLine); });
    if (inner == scope->children.end()) return *scope;
    scope = *inner;
  }
}

/// With `-G`, an inlined call opens with a jump to its first instruction. If it is the first thing that another inlined
/// call does, the jump has that one's line, but lies outside its range.
const Scope& scopeAt(const Scope& function, const ptx::Function& code, const ptx::Instruction& instruction) {
  const bool jumps = instruction.opcode() == ptx::Opcode::Bra && instruction.location != kNone;
  const uint32_t target = jumps ? code.labels[instruction.operands[0].index].position : kNone;
  if (target < code.instructions.size()) {
    const ptx::SourceLocation& call = code.locations[instruction.location];
    for (const Scope* scope = &innermost(function, code.instructions[target].line);
         scope->parent != nullptr && !scope->range.contains(instruction.line); scope = scope->parent) {
      if (scope->isFunction && scope->callFile == call.file && scope->callLine == call.line) return *scope->parent;
    }
  }
  return innermost(function, instruction.line);
}

/// Optimised code tells of inlining in its locations, and code built with `-G` in its scopes.
std::vector<Place> chainOf(const ptx::Module& module, const ptx::Function& code, uint32_t index, const Scope& within) {
  std::vector<Place> chain;
  const auto add = [&](std::string function, uint32_t file, uint32_t line, const Scope* scope, uint64_t instance) {
    const auto found = module.files.find(file);
    const std::string path = found == module.files.end() ? "?" : found->second;
    chain.push_back({std::move(function), path, line, scope, instance, isSystemFile(path)});
  };
  const bool isInlinedByLine = code.locations[index].inlinedAt != kNone;
  for (; code.locations[index].inlinedAt != kNone; index = code.locations[index].inlinedAt) {
    const ptx::SourceLocation& location = code.locations[index];
    add(functionName(module.inlinedFunctionName(location)), location.file, location.line, nullptr,
        location.inlinedAt + 1);
  }
  auto [file, line] = std::pair(code.locations[index].file, code.locations[index].line);
  for (const Scope *scope = &within, *block = scope; scope != nullptr; scope = scope->parent) {
    if (!scope->isFunction) continue;
    if (scope->parent == nullptr || !isInlinedByLine) {
      add(scope->name, file, line, block, scope->parent == nullptr ? 0 : reinterpret_cast<uint64_t>(scope));
      std::tie(file, line) = std::pair(scope->callFile, scope->callLine);
    }
    block = scope->parent;
  }
  std::ranges::reverse(chain);
  return chain;
}

std::string withoutTemplateArguments(std::string_view name) {
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    if (depth == 0 && c != '<') plain += c;
    depth = std::max(0, depth + (c == '<' ? 1 : c == '>' ? -1 : 0));
  }
  return plain;
}

bool matches(const Place& place, const Spec& spec) {
  return (spec.function.empty() ? place.line == spec.line : isSameName(place.function, spec.function)) &&
         (spec.file.empty() || isSameFile(place.file, spec.file));
}

}  // namespace

bool isSameFile(std::string_view path, std::string_view wanted) {
  while (wanted.starts_with("./") || wanted.starts_with("../")) wanted.remove_prefix(wanted.find('/') + 1);
  return path == wanted || (path.ends_with(wanted) && path[path.size() - wanted.size() - 1] == '/');
}

bool isSameName(std::string_view name, std::string_view wanted) {
  if (name.find(wanted.substr(0, wanted.find_first_of("<:"))) == std::string_view::npos) return false;
  std::string whole =
      "::" + (wanted.find('<') == std::string_view::npos ? withoutTemplateArguments(name) : std::string(name));
  std::string end = "::" + std::string(wanted);
  std::erase(whole, ' ');
  std::erase(end, ' ');
  return whole.ends_with(end);
}

CodeMap::CodeMap(Symbols& symbols, uint32_t function, const ptx::Function& mapped)
    : index(function),
      code(mapped),
      isOptimised_(!symbols.module().isDebugBuild()),
      cfg_(mapped),
      firstDefinitions_(mapped.registerTypes.size(), kNone) {
  const Scope undescribed{.isFunction = true, .name = functionName(code.name)};
  const bool isDescribed = symbols.describes(function);
  const Scope& whole = isDescribed ? symbols.scopeOf(function) : undescribed;
  const bool hasPrologue = !code.locations.empty() && code.locations[0].column == 0;
  std::map<std::pair<uint32_t, const Scope*>, uint32_t> known;
  std::vector<ptx::RegisterId> defined;
  for (const ptx::Instruction& instruction : code.instructions) {
    instruction.collectDefinitions(defined);
    for (const ptx::RegisterId id : defined)
      firstDefinitions_[id] = std::min(firstDefinitions_[id], static_cast<uint32_t>(chainAt_.size()));
    defined.clear();

    const bool hasLine = instruction.location != kNone && code.locations[instruction.location].line != 0;
    isStatement_.push_back(code.locations.empty() || (hasLine && (instruction.location != 0 || !hasPrologue)));
    if (code.locations.empty()) {
      chainAt_.push_back(static_cast<uint32_t>(chains_.size()));
      // Beside functions that have lines, one without is the compiler's own.
      chains_.push_back({{.function = whole.name,
                          .file = "",
                          .line = instruction.line,
                          .isSystem = !code.isKernel && !symbols.module().files.empty()}});
    } else if (!hasLine && !chainAt_.empty()) {
      chainAt_.push_back(chainAt_.back());
    } else {
      const Scope& scope = scopeAt(whole, code, instruction);
      const auto [entry, isNew] = known.try_emplace({hasLine ? instruction.location : 0, &scope}, chains_.size());
      if (isNew) chains_.push_back(chainOf(symbols.module(), code, entry->first.first, scope));
      for (Place& place : chains_[entry->second]) {
        place.isDescribed = isDescribed;
        if (!isDescribed) place.scope = nullptr;
      }
      chainAt_.push_back(entry->second);
    }
  }
  if (std::ranges::count(isStatement_, true) == 0) isStatement_.flip();
}

std::vector<CodeMap::Target> CodeMap::find(const Spec& spec) const {
  if (chainAt_.empty()) return {};
  if (spec.function.empty() && spec.file.empty()) {
    const auto found = std::ranges::find(code.instructions, spec.line, &ptx::Instruction::line);
    if (found == code.instructions.end()) return {};
    const auto position = static_cast<uint32_t>(found - code.instructions.begin());
    return {{position, at(position).size() - 1}};
  }
  const Target body{
      static_cast<uint32_t>(std::find(isStatement_.begin(), isStatement_.end(), true) - isStatement_.begin()), 0};
  if (!spec.function.empty() && (matches(at(0)[0], spec) || spec.function == code.name)) return {body};

  std::vector<size_t> levels;
  for (const std::vector<Place>& chain : chains_) {
    const auto found = std::ranges::find_if(chain, [&](const Place& place) { return matches(place, spec); });
    levels.push_back(found == chain.end() ? SIZE_MAX : static_cast<size_t>(found - chain.begin()));
  }
  std::map<uint64_t, std::vector<Target>> byInstance;
  for (uint32_t position = 0; position < chainAt_.size(); ++position) {
    if (const size_t level = levels[chainAt_[position]]; level != SIZE_MAX && isStatement(position))
      byInstance[at(position)[level].instance].push_back({position, level});
  }
  if (byInstance.empty() && matches(at(0)[0], spec)) return {body};
  std::vector<Target> all;
  for (const auto& [instance, targets] : byInstance) {
    for (const Target target : firstReached(isOptimised_ && spec.function.empty() ? likeliest(targets) : targets))
      all.push_back(target);
  }
  return all;
}

/// The optimiser moves a line's arithmetic out of loops, and above branches and barriers. Its accesses stay, so the
/// line is taken to lie in the stretches of straight code that hold those, or else in the innermost loop that has any
/// of it.
std::vector<CodeMap::Target> CodeMap::likeliest(std::vector<Target> targets) const {
  std::vector<uint32_t> stretchAt;
  std::vector<int> loopsAt(code.instructions.size());
  for (uint32_t position = 0; position < code.instructions.size(); ++position) {
    const bool isFirst = position == 0 || cfg_.blockAt[position] != cfg_.blockAt[position - 1] ||
                         ptx::factsOf(code.instructions[position - 1].opcode()).family == ptx::Family::Synchronise;
    stretchAt.push_back(isFirst ? position : stretchAt.back());
    for (const uint32_t label : ptx::branchTargets(code, code.instructions[position])) {
      for (uint32_t inside = code.labels[label].position; inside <= position; ++inside) ++loopsAt[inside];
    }
  }
  std::set<uint32_t> acting;
  int deepest = 0;
  for (const Target target : targets) {
    const ptx::Instruction& instruction = code.instructions[target.position];
    if (instruction.hasEffect(ptx::kReads | ptx::kWrites | ptx::kSuspends) &&
        instruction.mnemonic->space() != ptx::Space::Param)
      acting.insert(stretchAt[target.position]);
    deepest = std::max(deepest, loopsAt[target.position]);
  }
  std::erase_if(targets, [&](Target target) {
    return acting.empty() ? loopsAt[target.position] != deepest : !acting.contains(stretchAt[target.position]);
  });
  return targets;
}

/// Those that a thread can reach without passing another.
std::vector<CodeMap::Target> CodeMap::firstReached(const std::vector<Target>& targets) const {
  std::vector<Target> reached;
  std::vector<bool> isSeen(cfg_.blocks.size());
  for (std::vector<ptx::BlockId> pending{0}; !pending.empty();) {
    const ptx::BlockId id = pending.back();
    pending.pop_back();
    if (isSeen[id]) continue;
    isSeen[id] = true;
    const ptx::BasicBlock& block = cfg_.blocks[id];
    const auto first = std::ranges::lower_bound(targets, block.begin, {}, &Target::position);
    if (first != targets.end() && first->position < block.end) {
      reached.push_back(*first);
    } else {
      pending.insert(pending.end(), block.successors.begin(), block.successors.end());
    }
  }
  return reached;
}

bool CodeMap::isLive(ptx::RegisterId id, uint32_t position) const {
  if (!liveness_) liveness_.emplace(code, cfg_);
  return std::ranges::binary_search(liveness_->liveBefore(position), id);
}

Symbols::Symbols(std::shared_ptr<const ptx::Module> code, Sources& sources)
    : module_(std::move(code)), sources_(sources) {
  readDwarf(*module_, info_);
}

const Scope& Symbols::scopeOf(uint32_t function) {
  if (describes(function)) return *info_.functions[function];
  if (!guessed_.contains(function)) guessed_[function] = guessScope(*module_, function, sources_, info_.types);
  return guessed_[function];
}

const std::vector<Variable>& Symbols::globals() {
  if (!globals_) globals_ = info_.functions.empty() ? guessGlobals(*module_, sources_, info_.types) : info_.globals;
  return *globals_;
}

const Symbols::Index& Symbols::index() {
  if (index_) return *index_;
  Index& all = index_.emplace();
  for (uint32_t function = 0; function < module_->functions.size(); ++function) {
    const ptx::Function& code = module_->functions[function];
    if (code.instructions.empty()) continue;
    const CodeMap& map = all.maps.emplace_back(*this, function, code);
    for (uint32_t position = 0; position < code.instructions.size(); ++position) {
      if (position > 0 && &map.at(position) == &map.at(position - 1)) continue;
      for (const Place& place : map.at(position)) {
        if (!place.isSystem) all.functions.insert(withoutTemplateArguments(place.function));
        if (place.file.empty()) continue;
        if (!place.isSystem) all.files[place.file].insert(place.line);
        all.lines[{place.file, place.function}].insert(place.line);
      }
    }
  }
  return all;
}

std::optional<Spec> Symbols::resolve(Spec spec) {
  if (spec.file.empty() || !spec.function.empty()) return placeOf(spec) ? std::optional(spec) : std::nullopt;
  uint32_t next = UINT32_MAX;
  for (const auto& [owner, lines] : index().lines) {
    if (isSameFile(owner.first, spec.file) && *lines.begin() <= spec.line && spec.line <= *lines.rbegin())
      next = std::min(next, *lines.lower_bound(spec.line));
  }
  spec.line = next;
  return next == UINT32_MAX ? std::nullopt : std::optional(spec);
}

std::optional<Place> Symbols::placeOf(const Spec& spec, bool isOpening) {
  for (const CodeMap& map : index().maps) {
    const std::vector<CodeMap::Target> targets = map.find(spec);
    if (targets.empty()) continue;
    const auto [position, level] = targets[0];
    Place place = map.at(isOpening && level == 0 ? 0 : position)[level];
    if (level == 0 && place.scope == nullptr) place.scope = &scopeOf(map.index);
    return place;
  }
  return std::nullopt;
}

}  // namespace cudaemu::analysis::debugger
