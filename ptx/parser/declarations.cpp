#include "ptx/parser/declarations.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "ptx/parser/constants.h"

namespace cudaemu::ptx {
namespace {

constexpr uint64_t kMaxElements = uint64_t{1} << 40;
constexpr uint64_t kMaxInitializerBytes = uint64_t{1} << 28;

uint32_t parseAlignment(Lexer& lexer) {
  const Token token = lexer.peek();
  const auto alignment = static_cast<uint32_t>(parseCount(lexer, 1 << 20));
  if (!std::has_single_bit(alignment)) Lexer::fail(token, "an alignment must be a power of two");
  return alignment;
}

void parseAttributes(Lexer& lexer, Variable& variable) {
  lexer.expect("(");
  do {
    variable.managed |= lexer.expect(Token::Kind::Directive, "an attribute").text == ".managed";
    if (!lexer.accept("(")) continue;
    do parseInteger(lexer);
    while (lexer.accept(","));
    lexer.expect(")");
  } while (lexer.accept(","));
  lexer.expect(")");
}

class InitializerParser {
 public:
  InitializerParser(Lexer& lexer, Variable& variable, const SymbolResolver& resolve)
      : lexer_(lexer), variable_(variable), resolve_(resolve), elementBytes_(bytesOf(variable.type)) {}

  /// `strides` holds the bytes in one element at each level of braces. Returns the offset after the last element.
  uint64_t parse(uint64_t offset, std::span<const uint64_t> strides) {
    if (!lexer_.accept("{")) {
      parseScalar(offset);
      return offset + elementBytes_;
    }
    const Lexer::Nesting nesting(lexer_);
    while (!lexer_.at("}")) {
      const bool nested = lexer_.at("{") && !strides.empty();
      const uint64_t end = parse(offset, nested ? strides.subspan(1) : strides);
      offset = nested ? offset + strides[0] : end;
      if (!lexer_.accept(",")) break;
    }
    lexer_.expect("}");
    return offset;
  }

 private:
  void parseScalar(uint64_t offset) {
    if (offset > kMaxInitializerBytes - elementBytes_)
      Lexer::fail(lexer_.peek(), fmt::format("an initialiser may fill at most {} MiB", kMaxInitializerBytes >> 20));
    if (variable_.length != 0 && offset + elementBytes_ > variable_.size())
      Lexer::fail(lexer_.peek(), fmt::format("too many values for '{}'", variable_.name));
    if (variable_.initializer.size() < offset + elementBytes_) variable_.initializer.resize(offset + elementBytes_);
    if (atSymbol()) return parseAddress(offset, -1);
    uint64_t bits = bitsAs(parseConstant(lexer_), variable_.type);
    if (lexer_.accept("(")) {  // The number was a mask that picks one byte.
      const int byte = std::countr_zero(bits) / 8 % 8;
      bits = 0;
      if (atSymbol()) {
        parseAddress(offset, byte);
      } else {
        bits = static_cast<uint64_t>(parseInteger(lexer_)) >> 8 * byte & 0xff;
      }
      lexer_.expect(")");
    }
    std::memcpy(&variable_.initializer[offset], &bits, std::min<size_t>(elementBytes_, sizeof bits));
  }

  bool atSymbol() const { return lexer_.at(Token::Kind::Word) && !lexer_.at("WARP_SZ"); }

  void parseAddress(uint64_t offset, int byte) {
    Token name = lexer_.take();
    const bool generic = name.text == "generic" && lexer_.accept("(");
    if (generic) {
      name = lexer_.expect(Token::Kind::Word, "a variable");
      lexer_.expect(")");
    }
    Operand target = resolve_(name);
    target.value = parseOffset(lexer_);
    variable_.relocations.push_back({offset, std::move(target), generic, byte});
  }

  Lexer& lexer_;
  Variable& variable_;
  const SymbolResolver& resolve_;
  unsigned elementBytes_;
};

/// The `{ filter_mode = nearest }` of a sampler or texture reference, which CUDA sets from the host instead.
void skipOpaqueInitializer(Lexer& lexer) {
  lexer.expect("{");
  while (!lexer.at(Token::Kind::End) && !lexer.at("}")) lexer.take();
  lexer.expect("}");
}

}  // namespace

Linkage parseLinkage(Lexer& lexer) {
  if (lexer.accept(".visible")) return Linkage::Visible;
  if (lexer.accept(".extern")) return Linkage::Extern;
  if (lexer.accept(".weak")) return Linkage::Weak;
  if (lexer.accept(".common")) return Linkage::Common;
  return Linkage::Internal;
}

std::optional<uint32_t> acceptAlignment(Lexer& lexer) {
  return lexer.accept(".align") ? std::optional(parseAlignment(lexer)) : std::nullopt;
}

std::optional<Space> peekSpace(const Lexer& lexer) {
  if (!lexer.at(Token::Kind::Directive)) return std::nullopt;
  return spaceNamed(lexer.peek().text.substr(1));
}

Variable parseVariableType(Lexer& lexer, Space space, Linkage linkage) {
  Variable variable{.name = {}, .space = space, .linkage = linkage, .alignment = 0};
  std::optional<Type> type;
  while (lexer.at(Token::Kind::Directive)) {
    const Token token = lexer.take();
    const std::string_view word = token.text.substr(1);
    if (word == "ptr" || (!variable.pointerAttributes.empty() && spaceNamed(word))) {
      variable.pointerAttributes += token.text;
    } else if (word == "align" && !variable.pointerAttributes.empty()) {
      variable.pointerAttributes += fmt::format(".align {}", parseAlignment(lexer));
    } else if (word == "align") {
      variable.alignment = parseAlignment(lexer);
    } else if (word == "attribute") {
      parseAttributes(lexer, variable);
    } else if (word == "v2" || word == "v4") {
      variable.vectorSize = static_cast<unsigned>(word[1] - '0');
    } else if (type || !(type = typeNamed(word))) {
      Lexer::fail(token, fmt::format("'{}' does not belong in this declaration", token.text));
    }
  }
  if (!type) lexer.failExpecting("a type");
  variable.type = *type;
  if (variable.alignment == 0) variable.alignment = bytesOf(*type) * variable.vectorSize;
  return variable;
}

void parseDimensionsAndInitializer(Lexer& lexer, Variable& variable, const SymbolResolver& resolve) {
  const uint64_t elementBytes = variable.size();
  std::vector<uint64_t> strides;
  while (lexer.accept("[")) {
    const Token token = lexer.peek();
    const auto extent = lexer.at("]") ? 0 : static_cast<uint64_t>(parseInteger(lexer));
    const uint64_t inner = strides.empty() ? 1 : strides[0] / elementBytes;
    if (extent > kMaxElements / std::max({variable.length.value_or(1), inner, uint64_t{1}})) {
      Lexer::fail(token, "this array is too large");
    }
    lexer.expect("]");
    variable.length = variable.length.value_or(1) * extent;
    for (uint64_t& stride : strides) stride *= extent;
    strides.push_back(elementBytes);
  }
  if (!lexer.accept("=")) return;
  if (classOf(variable.type) == TypeClass::Opaque) return skipOpaqueInitializer(lexer);
  const uint64_t end = InitializerParser(lexer, variable, resolve).parse(0, strides);
  if (variable.length == 0) variable.length = (end + elementBytes - 1) / elementBytes;
}

void skipPragma(Lexer& lexer) {
  do lexer.expectString();
  while (lexer.accept(","));
  lexer.expect(";");
}

}  // namespace cudaemu::ptx
