#include "ptx/parser/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ptx/ir/error.h"
#include "ptx/parser/constants.h"
#include "ptx/parser/declarations.h"
#include "ptx/parser/function_parser.h"

namespace cudaemu::ptx {
namespace {

constexpr size_t kMaxTextSize = size_t{1} << 30;

std::string_view withinLimit(std::string_view text) {
  if (text.size() > kMaxTextSize)
    throw Error(fmt::format("the PTX has {} bytes; the limit is {}", text.size(), kMaxTextSize));
  return text;
}

class ModuleParser {
 public:
  ModuleParser(std::string_view text, ModuleScope& scope) : lexer_(withinLimit(text)), scope_(scope) { parseHeader(); }

  void parseRest() {
    while (!lexer_.at(Token::Kind::End)) parseStatement();
  }

 private:
  void parseHeader() {
    lexer_.expect(".version");
    const Token token = lexer_.peek();
    const double version = std::bit_cast<double>(bitsAs(parseConstant(lexer_), Type::F64));
    if (!(version >= 1 && version < 1000)) Lexer::fail(token, "expected a version such as 9.0");
    module_.version = static_cast<unsigned>(std::lround(version * 10));
    lexer_.expect(".target");
    do module_.targets.emplace_back(lexer_.expect(Token::Kind::Word, "a target").text);
    while (lexer_.accept(",") || lexer_.accept(".target"));
    if (!lexer_.accept(".address_size")) return;
    const Token size = lexer_.peek();
    if (parseCount(lexer_) != 64) Lexer::fail(size, "only 64-bit addresses are supported");
  }

  void parseStatement() {
    if (lexer_.accept(".file")) return parseFile();
    if (lexer_.accept(".section")) return parseSection();
    if (lexer_.accept(".pragma")) return skipPragma(lexer_);
    if (lexer_.accept(".alias")) return parseAlias();
    if (lexer_.accept(";")) return;
    const Linkage linkage = parseLinkage(lexer_);
    if (lexer_.at(".entry") || lexer_.at(".func")) {
      const bool isKernel = lexer_.take().text == ".entry";
      return FunctionParser(lexer_, scope_).parse(isKernel, linkage);
    }
    const std::optional<uint32_t> alignment = acceptAlignment(lexer_);
    const std::optional<Space> space = peekSpace(lexer_);
    if (!space) lexer_.failExpecting("a kernel, a function or a variable");
    lexer_.take();
    Variable shape = parseVariableType(lexer_, *space, linkage);
    shape.alignment = alignment.value_or(shape.alignment);
    do {
      for (const Token& name : scope_.parseNames(lexer_, "a variable's name")) parseVariable(shape, name);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  Operand symbolNamed(const Token& name) const {
    const auto found = scope_.symbols.find(name.text);
    if (found == scope_.symbols.end()) Lexer::reject(name, fmt::format("'{}' is not declared", name.text));
    return found->second;
  }

  void parseVariable(Variable variable, const Token& name) {
    variable.name = name.text;
    const Operand fresh{.kind = Operand::Kind::Global, .index = static_cast<uint32_t>(module_.variables.size())};
    const auto [entry, isNew] = scope_.symbols.try_emplace(name.text, fresh);
    const Operand symbol = entry->second;
    parseDimensionsAndInitializer(lexer_, variable, [&](const Token& token) { return symbolNamed(token); });
    if (isNew) return module_.variables.push_back(std::move(variable));
    if (symbol.is(Operand::Kind::Global) && variable.linkage == Linkage::Extern) return;
    if (!symbol.is(Operand::Kind::Global) || module_.variables[symbol.index].linkage != Linkage::Extern) {
      Lexer::fail(name, fmt::format("'{}' is declared twice", name.text));
    }
    module_.variables[symbol.index] = std::move(variable);
  }

  void parseAlias() {
    const auto function = [&] {
      const Token name = lexer_.expect(Token::Kind::Word, "a function's name");
      const Operand symbol = symbolNamed(name);
      if (!symbol.is(Operand::Kind::Function)) Lexer::fail(name, fmt::format("'{}' is not a function", name.text));
      return symbol.index;
    };
    const uint32_t alias = function();
    lexer_.expect(",");
    module_.aliases[alias] = function();
    lexer_.expect(";");
  }

  void parseFile() {
    const auto number = static_cast<uint32_t>(parseCount(lexer_));
    std::string path = lexer_.expectString();
    if (lexer_.at(Token::Kind::String)) path += '/' + lexer_.expectString();  // clang gives the folder apart.
    module_.files[number] = std::move(path);
    while (lexer_.accept(",")) parseInteger(lexer_);  // Time stamp and size.
  }

  void parseSection() {
    const std::string name(lexer_.expect(Token::Kind::Directive, "a section's name").text);
    auto section = std::ranges::find(module_.sections, name, &DebugSection::name);
    if (section == module_.sections.end()) section = module_.sections.insert(section, {name});
    lexer_.expect("{");
    while (!lexer_.accept("}")) {
      if (lexer_.at(Token::Kind::Word)) {
        section->labels.emplace(lexer_.take().text, section->bytes.size());
        lexer_.expect(":");
        continue;
      }
      const auto type = lexer_.at(Token::Kind::Directive) ? typeNamed(lexer_.peek().text.substr(1)) : std::nullopt;
      if (!type || bitsOf(*type) > 64) lexer_.failExpecting("'.b8', '.b16', '.b32', '.b64', a label or '}'");
      lexer_.take();
      do parseDatum(*section, bytesOf(*type));
      while (lexer_.accept(","));
    }
  }

  void parseDatum(DebugSection& section, unsigned size) {
    uint64_t value = 0;
    if (lexer_.at(Token::Kind::Word) || lexer_.at(Token::Kind::Directive)) {
      DebugSection::Reference reference{section.bytes.size(), size, std::string(lexer_.take().text)};
      if (Lexer ahead = lexer_; ahead.accept("-") && ahead.at(Token::Kind::Word)) {
        lexer_.take();
        reference.minus = lexer_.take().text;
      }
      reference.addend = parseOffset(lexer_);
      section.references.push_back(std::move(reference));
    } else {
      value = static_cast<uint64_t>(parseInteger(lexer_));
    }
    for (unsigned n = 0; n < size; ++n) section.bytes.push_back(static_cast<uint8_t>(value >> 8 * n));
  }

  Lexer lexer_;
  ModuleScope& scope_;
  Module& module_ = scope_.module;
};

}  // namespace

Module parse(std::string_view text) {
  ModuleScope scope;
  ModuleParser(text, scope).parseRest();
  return std::move(scope.module);
}

Module parseHeader(std::string_view text) {
  ModuleScope scope;
  const ModuleParser parser(text, scope);
  return std::move(scope.module);
}

LazyModule::LazyModule(std::string text) : text_(std::move(text)), scope_(std::make_unique<ModuleScope>()) {
  ModuleParser parser(text_, *scope_);
  scope_->putsOffBodies =
      !module().isDebugBuild();  // Its debug information is read as a whole, and names their variables.
  parser.parseRest();
}

LazyModule::~LazyModule() = default;

const Module& LazyModule::module() const { return scope_->module; }

void LazyModule::readBody(uint32_t index) {
  const std::scoped_lock lock(mutex_);
  const auto unread = scope_->unread.find(index);
  if (unread == scope_->unread.end()) return;
  Function whole = FunctionParser::parseUnread(unread->second, *scope_);
  scope_->unread.erase(unread);
  // Other threads may be looking at the rest.
  Function& function = scope_->module.functions[index];
  function.variables = std::move(whole.variables);
  function.registerDeclarations = std::move(whole.registerDeclarations);
  function.registerTypes = std::move(whole.registerTypes);
  function.labels = std::move(whole.labels);
  function.instructions = std::move(whole.instructions);
  function.locations = std::move(whole.locations);
}

void LazyModule::forEachFunction(const std::function<void(const Function&)>& visit) {
  const std::scoped_lock lock(mutex_);
  for (uint32_t index = 0; index < module().functions.size(); ++index) {
    const auto unread = scope_->unread.find(index);
    unread == scope_->unread.end() ? visit(module().functions[index])
                                   : visit(FunctionParser::parseUnread(unread->second, *scope_));
  }
}

}  // namespace cudaemu::ptx
