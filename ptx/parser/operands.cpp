// The operands of an instruction (PTX ISA 6). Forms that hide arithmetic become instructions of their own.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptx/parser/constants.h"
#include "ptx/parser/function_parser.h"

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;

bool atName(const Lexer& lexer) { return lexer.at(Token::Kind::Word) && !lexer.at("WARP_SZ"); }
bool isVariable(const Operand& operand) { return operand.is(Kind::Global) || operand.is(Kind::Local); }

/// The element of a vector that a suffix names, or `npos`.
size_t elementNamed(std::string_view suffix) {
  if (suffix.size() != 1) return std::string_view::npos;
  return std::min(std::string_view("xyzw").find(suffix), std::string_view("rgba").find(suffix));
}

std::optional<Operand> specialNamed(std::string_view name) {
  const auto operandOf = [](SpecialKind kind, unsigned component) {
    return Operand{.kind = Kind::Special, .index = static_cast<uint32_t>(kind), .value = component};
  };
  if (!name.starts_with('%')) return std::nullopt;
  if (const auto scalar = specialRegisterNamed(name)) return operandOf(scalar->kind, scalar->component);
  const auto vector = specialRegisterNamed(std::string(name) + ".x");
  if (!vector) return std::nullopt;
  Operand whole{.kind = Kind::Vector};
  for (unsigned n = 0; n < 4; ++n) whole.elements.push_back(operandOf(vector->kind, n));
  return whole;
}

bool isWide(SpecialKind kind) {
  const std::string name = nameOf(SpecialRegister{kind, 0});
  return name.ends_with("64") || name == "%globaltimer" || name == "%gridid" || name == "%current_graph_exec";
}

Operand applySuffix(Operand operand, std::string_view suffix, const Token& where) {
  if (operand.is(Kind::Vector) && elementNamed(suffix) < operand.elements.size())
    return operand.elements[elementNamed(suffix)];
  const bool selects = suffix.size() >= 2 && suffix.size() < sizeof operand.selector &&
                       (suffix[0] == 'b' || suffix[0] == 'h') &&
                       suffix.find_first_not_of("01234567", 1) == std::string_view::npos;
  if (!operand.is(Kind::Register) || !selects) Lexer::fail(where, fmt::format("bad suffix in '{}'", where.text));
  suffix.copy(std::data(operand.selector), suffix.size());
  return operand;
}

}  // namespace

Operand FunctionParser::parseOperandList(Kind kind, std::string_view close) {
  const Lexer::Nesting nesting(lexer_);
  Operand list{.kind = kind};
  if (kind == Kind::List && lexer_.accept(close)) return list;
  list.elements.reserve(4);
  do {
    Operand operand = parseOperand();
    if (lexer_.accept("|")) operand = {.kind = Kind::Pair, .elements = {std::move(operand), parseName()}};
    list.elements.push_back(std::move(operand));
  } while (lexer_.accept(","));
  lexer_.expect(close);
  return list;
}

Operand FunctionParser::parseOperand() {
  if (atName(lexer_)) {
    Operand named = parseName();
    if (isVariable(named) && lexer_.accept("[")) return parseArrayElement(std::move(named));
    if (isVariable(named)) named.value = parseOffset(lexer_);
    if (lexer_.at("+")) return parseSum(std::move(named));
    return named;
  }
  if (lexer_.accept("[")) return parseAddress();
  if (lexer_.accept("{")) return parseOperandList(Kind::Vector, "}");
  if (lexer_.at("(") || lexer_.at("!") || lexer_.at("-")) {
    Lexer ahead = lexer_;
    const bool isList = ahead.take().text == "(";
    if (isList && (atName(ahead) || ahead.at(")"))) {
      lexer_.take();
      return parseOperandList(Kind::List, ")");
    }
    if (atName(ahead)) {
      lexer_.take();
      Operand operand = parseName();
      operand.negated = true;
      return operand;
    }
  }
  if (!lexer_.at(Token::Kind::Number) && !lexer_.at(Token::Kind::Word) &&
      std::string_view("(+-!~").find(lexer_.peek().text) == std::string_view::npos) {
    lexer_.failExpecting("an operand");
  }
  return parseConstant(lexer_);
}

Operand FunctionParser::parseAddress() {
  Operand address{.kind = Kind::Address};
  address.elements.push_back(atName(lexer_) ? parseName() : Operand::ofInteger(parseInteger(lexer_)));
  address.value = parseOffset(lexer_);
  if (lexer_.accept(",")) {
    for (Operand& rest : parseOperandList(Kind::Vector, "]").elements) address.elements.push_back(std::move(rest));
  } else {
    lexer_.expect("]");
  }
  lexer_.accept(".unified");
  return address;
}

Operand FunctionParser::parseName() {
  const Token token = lexer_.expect(Token::Kind::Word, "a name");
  if (token.text == "_") return {};
  const std::string_view name = token.text.substr(0, token.text.find('.'));
  std::optional<Operand> found = lookUp(name);
  if (!found) found = specialNamed(name);
  if (!found) return Operand::ofLabel(labelNamed(token));
  if (name.size() < token.text.size()) return applySuffix(std::move(*found), token.text.substr(name.size() + 1), token);
  if (lexer_.at(Token::Kind::Directive)) return applySuffix(std::move(*found), lexer_.take().text.substr(1), token);
  return std::move(*found);
}

/// `r + 2`, which wraps at the register's size.
Operand FunctionParser::parseSum(Operand base) {
  if (base.is(Kind::Special)) base = compute("mov", isWide(base.special().kind) ? Type::U64 : Type::U32, {base});
  const Type type = integerTypeOf(base);
  return compute("add", type, {std::move(base), Operand::ofInteger(parseOffset(lexer_))});
}

/// `a[2]`, `a[i]` or `a[i + 2]`: the element to a load or store, and its address to any other instruction.
Operand FunctionParser::parseArrayElement(Operand array) {
  const Variable& variable = (array.is(Kind::Global) ? outer_.module.variables : function_.variables)[array.index];
  const uint64_t size = bytesOf(variable.type);  // As for ptxas, even if the elements are vectors.
  const bool isAccessed = instruction_.hasEffect(kReads | kWrites);
  std::optional<Operand> index;
  if (atName(lexer_)) index = parseName();
  const auto offset =
      static_cast<int64_t>(size * static_cast<uint64_t>(index ? parseOffset(lexer_) : parseInteger(lexer_)));
  if (!index) {
    lexer_.expect("]");
    if (isAccessed) return {.kind = Kind::Address, .value = offset, .elements = {std::move(array)}};
    array.value = offset;
    return array;
  }
  // The distance wraps at 32 bits unless the index has 64.
  const Type type = integerTypeOf(*index) == Type::U64 ? Type::U64 : Type::U32;
  if (integerTypeOf(*index) == Type::U16) index = compute("cvt", Type::U32, {*index}, ".u16");
  lexer_.expect("]");
  Operand distance =
      compute("mad.lo", type, {*index, Operand::ofInteger(static_cast<int64_t>(size)), Operand::ofInteger(offset)});
  if (type == Type::U32) distance = compute("cvt", Type::U64, {distance}, ".u32");
  const bool isGeneric = isAccessed && instruction_.mnemonic->space() == Space::Generic;
  const std::string take = isGeneric ? fmt::format("cvta.{}", nameOf(variable.space)) : "mov";
  Operand address = compute("add", Type::U64, {compute(take, Type::U64, {std::move(array)}), distance});
  if (isAccessed) return {.kind = Kind::Address, .elements = {std::move(address)}};
  return address;
}

Type FunctionParser::integerTypeOf(const Operand& operand) const {
  const Type type = operand.is(Kind::Register) ? function_.registerTypes[operand.index] : Type::Pred;
  if (type == Type::Pred || isFloat(type) || bitsOf(type) > 64)
    Lexer::fail(lexer_.peek(), "what stands before this must be an integer register");
  return bitsOf(type) == 64 ? Type::U64 : bitsOf(type) == 32 ? Type::U32 : Type::U16;
}

Operand FunctionParser::compute(std::string_view opcode, Type type, std::vector<Operand> operands,
                                std::string_view sourceType) {
  Operand result = Operand::ofRegister(function_.addTemporary(type));
  operands.insert(operands.begin(), result);
  function_.instructions.push_back(
      {.mnemonic = Mnemonic::parse(fmt::format("{}.{}{}", opcode, nameOf(type), sourceType)),
       .operands = std::move(operands),
       .location = instruction_.location,
       .line = instruction_.line});
  return result;
}

}  // namespace cudaemu::ptx
