#include "ptx/parser/function_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "ptx/parser/constants.h"
#include "ptx/parser/declarations.h"

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;

constexpr uint32_t kMaxRegisters = 1 << 22;
constexpr size_t kMaxNumberedNames = 1 << 20;
constexpr unsigned kMaxInlineDepth = 1000;
/// The PTX version that `instructions.def` covers. Later ones may hold instructions that it lacks.
constexpr unsigned kKnownVersion = 90;

bool isWritable(const Operand& operand) {
  if (operand.is(Kind::Vector) || operand.is(Kind::Pair)) return std::ranges::all_of(operand.elements, isWritable);
  return (operand.is(Kind::Register) && !operand.negated) || operand.is(Kind::Sink);
}

/// Says what `operand` should have been to fit a letter of `instructions.def`, or nothing if it does.
std::string_view misfit(const Operand& operand, char letter) {
  switch (letter) {
    case 'm': return operand.is(Kind::Address) ? "" : "an address in brackets";
    case 'l': return operand.is(Kind::Label) ? "" : "a label";
    case 's': return operand.is(Kind::Address) || operand.is(Kind::List) ? "a value" : "";
    default: return isWritable(operand) ? "" : "a register";
  }
}

void checkOperands(const Instruction& instruction, const Token& word) {
  std::string letters(factsOf(instruction.opcode()).operands);
  if (letters == "*") return;
  const size_t least = std::min(letters.find('|'), letters.size());
  std::erase(letters, '|');
  const size_t count = instruction.operands.size();
  if (count < least || count > letters.size()) {
    const std::string wanted =
        least == letters.size() ? std::to_string(least) : fmt::format("{} to {}", least, letters.size());
    Lexer::fail(word, fmt::format("'{}' takes {} operands, not {}", word.text, wanted, count));
  }
  for (size_t n = 0; n < count; ++n) {
    const std::string_view wanted = misfit(instruction.operands[n], letters[n]);
    if (!wanted.empty()) Lexer::fail(word, fmt::format("operand {} of '{}' must be {}", n + 1, word.text, wanted));
  }
}

}  // namespace

std::vector<Token> ModuleScope::parseNames(Lexer& lexer, std::string_view what) {
  const Token stem = lexer.expect(Token::Kind::Word, what);
  if (!lexer.accept("<")) return {stem};
  const uint64_t count = parseCount(lexer);
  // Long names count for more, so that a short text cannot ask for much memory.
  numberedWeight += count * (1 + stem.text.size() / 32);
  if (numberedWeight > kMaxNumberedNames)
    Lexer::fail(stem, fmt::format("a module may number at most {} variables, vectors and labels", kMaxNumberedNames));
  lexer.expect(">");
  std::vector<Token> names(count, stem);
  for (size_t n = 0; n < count; ++n) names[n].text = numberedNames.emplace_back(fmt::format("{}{}", stem.text, n));
  return names;
}

void FunctionParser::parse(bool isKernel, Linkage linkage) {
  const Lexer start = lexer_;
  const Token name = parseHead(isKernel, linkage);
  const uint32_t index = declare(name);
  const Module& module = outer_.module;
  if (function_.hasBody) {
    if (module.functions[index].hasBody) Lexer::reject(name, fmt::format("'{}' is defined twice", name.text));
    if (outer_.putsOffBodies && lexer_.skipPlainBlock()) {
      outer_.unread.emplace(index,
                            UnreadFunction{start, isKernel, linkage, module.variables.size(), module.functions.size()});
    } else {
      parseBody();
    }
  }
  if (!module.functions[index].hasBody) outer_.module.functions[index] = std::move(function_);
}

Function FunctionParser::parseUnread(const UnreadFunction& unread, ModuleScope& outer) {
  const size_t numbered = outer.numberedNames.size();
  outer.numberedWeight = 0;
  Lexer lexer = unread.start;
  FunctionParser parser(lexer, outer);
  parser.unread_ = &unread;
  parser.parseHead(unread.isKernel, unread.linkage);
  parser.parseBody();
  outer.numberedNames.resize(numbered);
  return std::move(parser.function_);
}

void FunctionParser::parseBody() {
  parseBlock();
  numberLabels();
}

/// Reads up to the body, and gives the name.
Token FunctionParser::parseHead(bool isKernel, Linkage linkage) {
  function_.isKernel = isKernel;
  function_.linkage = linkage;
  if (lexer_.accept(".attribute")) {
    for (int depth = 0; !lexer_.at(Token::Kind::End);) {
      const std::string_view text = lexer_.take().text;
      depth += static_cast<int>(text == "(") - static_cast<int>(text == ")");
      if (depth == 0) break;
    }
  }
  if (!isKernel) function_.returns = parseParameters();
  const Token name = lexer_.expect(Token::Kind::Word, "the function's name");
  function_.name = name.text;
  function_.parameters = parseParameters();
  parseDirectives();
  function_.hasBody = !lexer_.accept(";");
  return name;
}

std::vector<Operand> FunctionParser::parseParameters() {
  std::vector<Operand> parameters;
  if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
  do {
    const bool inRegister = lexer_.accept(".reg");
    if (!inRegister) lexer_.expect(".param");
    Variable shape = parseVariableType(lexer_, Space::Param, Linkage::Internal);
    const Token name = lexer_.expect(Token::Kind::Word, "a parameter's name");
    parameters.push_back(inRegister ? declareRegister(shape, name) : parseVariable(std::move(shape), name));
  } while (lexer_.accept(","));
  lexer_.expect(")");
  return parameters;
}

void FunctionParser::parseDirectives() {
  while (lexer_.at(Token::Kind::Directive)) {
    if (lexer_.accept(".pragma")) {
      skipPragma(lexer_);
      continue;
    }
    FunctionDirective directive{std::string(lexer_.take().text.substr(1))};
    if (lexer_.at(Token::Kind::Number)) {
      do directive.values.push_back(parseInteger(lexer_));
      while (lexer_.accept(","));
    }
    function_.directives.push_back(std::move(directive));
  }
}

uint32_t FunctionParser::declare(const Token& name) {
  auto& functions = outer_.module.functions;
  const Operand fresh{.kind = Kind::Function, .index = static_cast<uint32_t>(functions.size())};
  const auto [symbol, isNew] = outer_.symbols.try_emplace(name.text, fresh);
  if (isNew) functions.emplace_back();
  if (!symbol->second.is(Kind::Function)) Lexer::fail(name, fmt::format("'{}' is already a variable", name.text));
  return symbol->second.index;
}

void FunctionParser::parseBlock() {
  const Lexer::Nesting nesting(lexer_);
  lexer_.expect("{");
  scopes_.emplace_back();
  while (!lexer_.accept("}")) parseStatement();
  closeScope();
}

void FunctionParser::parseStatement() {
  if (lexer_.at(Token::Kind::Word)) {
    const Token word = lexer_.take();
    return lexer_.accept(":") ? parseLabel(word) : parseInstruction(word);
  }
  if (lexer_.accept("@")) {
    const bool isNegated = lexer_.accept("!");
    const Token name = lexer_.peek();
    const Operand guard = parseName();
    if (!guard.is(Kind::Register) || function_.registerTypes[guard.index] != Type::Pred) {
      Lexer::fail(name, fmt::format("the guard '{}' is not a predicate register", name.text));
    }
    return parseInstruction(lexer_.expect(Token::Kind::Word, "an instruction"), guard.index, isNegated);
  }
  if (lexer_.accept(".loc")) return parseLocation();
  if (lexer_.at("{")) return parseBlock();
  if (lexer_.accept(".pragma")) return skipPragma(lexer_);
  if (lexer_.accept(";")) return;
  if (!lexer_.accept(".target")) return parseDeclaration();
  do lexer_.expect(Token::Kind::Word, "a target");  // It only narrows what ptxas accepts.
  while (lexer_.accept(","));
}

void FunctionParser::parseDeclaration() {
  const Linkage linkage = parseLinkage(lexer_);
  if (lexer_.accept(".func")) {
    const Lexer::Nesting nesting(lexer_);
    return FunctionParser(lexer_, outer_).parse(false, linkage);
  }
  const std::optional<uint32_t> alignment = acceptAlignment(lexer_);
  const std::optional<Space> space = peekSpace(lexer_);
  if (!space && !lexer_.at(".reg")) lexer_.failExpecting("an instruction, a declaration or '}'");
  lexer_.take();
  Variable shape = parseVariableType(lexer_, space.value_or(Space::Generic), linkage);
  shape.alignment = alignment.value_or(shape.alignment);
  do {
    // Compilers number many thousands of scalar registers, which get no names of their own.
    if (Lexer ahead = lexer_; !space && shape.vectorSize == 1 && (ahead.take(), ahead.at("<"))) {
      parseRegisterRange(shape.type);
      continue;
    }
    for (const Token& name : outer_.parseNames(lexer_, space ? "a variable's name" : "a register's name"))
      space ? parseVariable(shape, name) : declareRegister(shape, name);
  } while (lexer_.accept(","));
  lexer_.expect(";");
}

void FunctionParser::requireRoomForRegisters(uint32_t count, const Token& name) const {
  if (uint64_t{count} + function_.registerTypes.size() > kMaxRegisters)
    Lexer::fail(name, fmt::format("a function may declare at most {} registers", kMaxRegisters));
}

void FunctionParser::parseRegisterRange(Type type) {
  const Token name = lexer_.expect(Token::Kind::Word, "a register's name");
  lexer_.expect("<");
  const auto count = static_cast<uint32_t>(parseCount(lexer_));
  requireRoomForRegisters(count, name);
  lexer_.expect(">");
  scopes_.back().ranges[name.text] = {function_.declareRegisters(uniqueName(name.text), type, count), count};
}

Operand FunctionParser::declareRegister(const Variable& shape, const Token& name) {
  requireRoomForRegisters(shape.vectorSize, name);
  Operand operand{.kind = Kind::Vector};
  for (unsigned n = 0; n < shape.vectorSize; ++n) {
    const std::string element =
        shape.vectorSize == 1 ? std::string(name.text) : fmt::format("{}${}", name.text, "xyzw"[n]);
    operand.elements.push_back(Operand::ofRegister(function_.declareRegisters(uniqueName(element), shape.type)));
  }
  if (shape.vectorSize == 1) operand = Operand::ofRegister(operand.elements[0].index);
  bind(name, operand);
  return operand;
}

Operand FunctionParser::parseVariable(Variable variable, const Token& name) {
  variable.name = name.text;
  parseDimensionsAndInitializer(lexer_, variable, [&](const Token& symbol) {
    const auto found = lookUp(symbol.text);
    if (!found || found->is(Kind::Register) || found->is(Kind::Vector)) {
      Lexer::fail(symbol, fmt::format("'{}' is not a variable or function", symbol.text));
    }
    return *found;
  });
  Operand operand{.kind = Kind::Local, .index = static_cast<uint32_t>(function_.variables.size())};
  const auto [begin, end] = spareParameters_.equal_range(name.text);
  const auto spare = std::find_if(begin, end, [&](const auto& entry) {
    Variable candidate = function_.variables[entry.second];
    candidate.name = variable.name;
    return candidate == variable;
  });
  if (spare != end) {
    operand.index = spare->second;
    spareParameters_.erase(spare);
  } else {
    variable.name = uniqueName(name.text);
    function_.variables.push_back(std::move(variable));
  }
  bind(name, operand);
  return operand;
}

void FunctionParser::parseLocation() {
  const auto position = [&] {
    const auto file = static_cast<uint32_t>(parseCount(lexer_));
    const auto line = static_cast<uint32_t>(parseCount(lexer_));
    return std::tuple(file, line, static_cast<uint32_t>(parseCount(lexer_)));
  };
  const auto here = position();
  SourceLocation location;
  std::tie(location.file, location.line, location.column) = here;
  if (lexer_.accept(",")) {
    lexer_.expect("function_name");
    if (!lexer_.at(Token::Kind::Word) && !lexer_.at(".debug_str")) lexer_.failExpecting("a label");
    location.functionLabel = lexer_.take().text;
    location.functionOffset = static_cast<uint32_t>(parseOffset(lexer_));
    lexer_.expect(",");
    lexer_.expect("inlined_at");
    const auto caller = position();
    const auto [latest, unseen] = latestLocDirective_.try_emplace(caller, locDirectives_.size());
    if (unseen) locDirectives_.push_back({std::get<0>(caller), std::get<1>(caller), std::get<2>(caller)});
    location.inlinedAt = latest->second;
    unsigned depth = 0;
    for (uint32_t at = location.inlinedAt; at != kNone; at = locDirectives_[at].inlinedAt) ++depth;
    if (depth >= kMaxInlineDepth) location.inlinedAt = locDirectives_[location.inlinedAt].inlinedAt;
  }
  latestLocDirective_[here] = static_cast<uint32_t>(locDirectives_.size());
  locDirectives_.push_back(std::move(location));
  location_ = kNone;
}

uint32_t FunctionParser::internLocation(uint32_t directive) {
  SourceLocation location = locDirectives_[directive];
  if (location.inlinedAt != kNone) location.inlinedAt = internLocation(location.inlinedAt);
  const auto [entry, isNew] = locationIds_.try_emplace(location, function_.locations.size());
  if (isNew) function_.locations.push_back(std::move(location));
  return entry->second;
}

void FunctionParser::parseLabel(const Token& name) {
  const uint32_t id = labelNamed(name);
  if (function_.labels[id].position != kNone)
    Lexer::reject(name, fmt::format("label '{}' is defined twice", name.text));
  Label label{uniqueName(name.text), static_cast<uint32_t>(function_.instructions.size())};
  if (lexer_.accept(".branchtargets")) {
    do {
      for (const Token& target : outer_.parseNames(lexer_, "a label")) label.targets.push_back(labelNamed(target));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  } else if (lexer_.at(".callprototype") || lexer_.at(".calltargets")) {
    while (!lexer_.at(";") && !lexer_.at(Token::Kind::End)) label.directive.append(lexer_.take().text) += ' ';
    lexer_.expect(";");
  }
  function_.labels[id] = std::move(label);
  definedLabels_.push_back(id);
}

void FunctionParser::parseInstruction(const Token& word, RegisterId guard, bool guardNegated) {
  Instruction& instruction = instruction_ = {.mnemonic = nullptr, .guard = guard, .guardNegated = guardNegated};
  if (lexer_.at(Token::Kind::Directive)) {  // Blanks may part the suffixes.
    std::string spelling(word.text);
    while (lexer_.at(Token::Kind::Directive)) spelling += lexer_.take().text;
    instruction.mnemonic = Mnemonic::parse(spelling);
  } else {
    auto& shared = outer_.mnemonics[word.text];
    if (!shared) shared = Mnemonic::parse(word.text);
    instruction.mnemonic = shared;
  }
  if (instruction.opcode() == Opcode::Unknown && outer_.module.version <= kKnownVersion) {
    Lexer::reject(word, fmt::format("unknown instruction '{}'", word.text));
  }
  if (location_ == kNone && !locDirectives_.empty())
    location_ = internLocation(static_cast<uint32_t>(locDirectives_.size() - 1));
  instruction.location = location_;
  instruction.line = word.line;
  if (instruction.opcode() == Opcode::Call) {  // Here a bracket opens a list, even before a constant.
    do instruction.operands.push_back(lexer_.accept("(") ? parseOperandList(Kind::List, ")") : parseOperand());
    while (lexer_.accept(","));
    lexer_.expect(";");
  } else {
    instruction.operands = parseOperandList(Kind::List, ";").elements;
  }
  // A later version may add operands, but the passes must know where each branch goes.
  if (outer_.module.version <= kKnownVersion || instruction.hasEffect(kJumps)) checkOperands(instruction, word);
  function_.instructions.push_back(std::move(instruction));
}

void FunctionParser::bind(const Token& name, const Operand& operand) {
  if (!scopes_.back().symbols.try_emplace(name.text, operand).second && name.text != "_") {
    Lexer::fail(name, fmt::format("'{}' is declared twice", name.text));
  }
}

std::optional<Operand> FunctionParser::lookUp(std::string_view name) const {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    for (size_t split = digits; split < name.size() && !scope->ranges.empty(); ++split) {
      const auto range = scope->ranges.find(name.substr(0, split));
      if (range == scope->ranges.end()) continue;
      uint32_t number = UINT32_MAX;
      std::from_chars(name.data() + split, name.data() + name.size(), number);
      if (number < range->second.count) return Operand::ofRegister(range->second.first + number);
    }
    if (const auto symbol = scope->symbols.find(name); symbol != scope->symbols.end()) return symbol->second;
  }
  const auto symbol = outer_.symbols.find(name);
  if (symbol == outer_.symbols.end()) return std::nullopt;
  const Operand& found = symbol->second;
  const bool isLater =
      unread_ != nullptr && found.index >= (found.is(Kind::Global) ? unread_->variables : unread_->functions);
  return isLater ? std::nullopt : std::optional(found);
}

std::string FunctionParser::uniqueName(std::string_view name) {
  std::string unique(name);
  const bool hides = scopes_.size() > 2 && lookUp(name);
  if (!hides && names_.insert(unique).second) return unique;
  do unique = fmt::format("{}${}$", unique, names_.size());
  while (!names_.insert(unique).second);
  return unique;
}

uint32_t FunctionParser::labelNamed(const Token& name) {
  const auto [entry, isNew] = scopes_.back().labels.try_emplace(name.text, function_.labels.size());
  if (isNew) {
    function_.labels.emplace_back();
    labelUses_.push_back({name});
  }
  return entry->second;
}

void FunctionParser::closeScope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto& [name, symbol] : scope.symbols) {
    if (symbol.is(Kind::Local) && function_.variables[symbol.index].space == Space::Param)
      spareParameters_.emplace(name, symbol.index);
  }
  for (const auto& [name, id] : scope.labels) {
    if (function_.labels[id].position != kNone) continue;
    const auto [outerLabel, isNew] = scopes_.back().labels.try_emplace(name, id);
    if (!isNew) labelUses_[id].sameAs = outerLabel->second;
  }
}

/// Leaves only the defined labels, in the order of their definitions.
void FunctionParser::numberLabels() {
  std::vector<uint32_t> numbers(function_.labels.size(), kNone);
  std::vector<Label> labels;
  for (const uint32_t id : definedLabels_) {
    numbers[id] = static_cast<uint32_t>(labels.size());
    labels.push_back(std::move(function_.labels[id]));
  }
  for (uint32_t id = 0; id < numbers.size(); ++id) {
    uint32_t defined = id;
    while (labelUses_[defined].sameAs != kNone) defined = labelUses_[defined].sameAs;
    numbers[id] = numbers[defined];
    const Token& use = labelUses_[id].first;
    if (numbers[id] != kNone) continue;
    // A later version may have more special registers.
    const auto refuse = outer_.module.version <= kKnownVersion ? Lexer::reject : Lexer::fail;
    refuse(use, fmt::format("'{}' is not declared", use.text));
  }
  for (Label& label : labels) {
    for (uint32_t& target : label.targets) target = numbers[target];
  }
  function_.labels = std::move(labels);
  const auto renumber = [&](const auto& self, std::vector<Operand>& operands) -> void {
    for (Operand& operand : operands) {
      if (operand.is(Kind::Label)) operand.index = numbers[operand.index];
      self(self, operand.elements);
    }
  };
  for (Instruction& instruction : function_.instructions) renumber(renumber, instruction.operands);
}

}  // namespace cudaemu::ptx
