#include "analysis/debugger/expressions/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "analysis/debugger/expressions/error.h"

namespace cudaemu::analysis::debugger {
namespace {

constexpr size_t kMostTokens = 1000;
constexpr unsigned kDeepestNesting = 100;

/// From the loosest to the tightest.
constexpr std::array<std::string_view, 11> kBinaryOperators{
    " || ", " && ", " | ", " ^ ", " & ", " == != ", " < > <= >= ", " << >> ", " @ ", " + - ", " * / % "};
constexpr std::string_view kAssignments = " = += -= *= /= %= &= |= ^= <<= >>= ";
constexpr std::string_view kTypeWords = " void bool char short int long signed unsigned float double ";

bool isAmong(std::string_view token, std::string_view list) {
  return !token.empty() && list.find(fmt::format(" {} ", token)) != std::string_view::npos;
}

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$'; }
bool isName(std::string_view token) { return !token.empty() && isLetter(token[0]); }
bool startsNumber(std::string_view text) {
  return !text.empty() && (isDigit(text[0]) || (text.size() > 1 && text[0] == '.' && isDigit(text[1])));
}

size_t tokenLength(std::string_view text) {
  size_t end = 1;
  const auto at = [&](size_t n) { return n < text.size() ? text[n] : '\0'; };
  if (startsNumber(text)) {
    const auto isSign = [&] {
      return (at(end) == '+' || at(end) == '-') && (at(end - 1) | 0x20) == 'e' && (at(1) | 0x20) != 'x';
    };
    while (isDigit(at(end)) || isLetter(at(end)) || at(end) == '.' || isSign()) ++end;
  } else if (isName(text)) {
    while (isDigit(at(end)) || isLetter(at(end)) || text.substr(end).starts_with("::")) end += at(end) == ':' ? 2 : 1;
  } else if (text[0] == '\'') {
    end = std::min(text.size(), size_t{at(1) == '\\' ? 4U : 3U});
  } else if (isAmong(text.substr(0, 3), " <<= >>= ")) {
    end = 3;
  } else if (text.size() > 1 && at(1) != ' ' &&
             isAmong(text.substr(0, 2), " -> || && == != <= >= << >> += -= *= /= %= &= |= ^= ")) {
    end = 2;
  }
  return end;
}

Expression realLiteral(std::string_view token) {
  const bool isSingle = (token.back() | 0x20) == 'f';
  const std::string_view digits = token.substr(0, token.size() - (isSingle ? 1 : 0));
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc{} || end != digits.data() + digits.size())
    throw Error(fmt::format("{} is not a valid number", token));
  if (isSingle) return {Expression::Kind::Literal, "float", {}, std::bit_cast<uint32_t>(static_cast<float>(value))};
  return {Expression::Kind::Literal, "double", {}, std::bit_cast<uint64_t>(value)};
}

Expression numberLiteral(std::string_view token) {
  const char mark = token.size() > 1 && token[0] == '0' ? static_cast<char>(token[1] | 0x20) : '\0';
  const bool hasPrefix = mark == 'x' || mark == 'b';
  if (!hasPrefix && token.find_first_of(".eE") != std::string_view::npos) return realLiteral(token);
  const int base = mark == 'x' ? 16 : mark == 'b' ? 2 : isDigit(mark) ? 8 : 10;
  uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(token.data() + (hasPrefix ? 2 : 0), token.data() + token.size(), value, base);
  const std::string_view suffix(end, token.data() + token.size());
  if (error != std::errc{} || suffix.find_first_not_of("uUlL") != std::string_view::npos)
    throw Error(fmt::format("{} is not a valid number", token));
  const bool saysUnsigned = suffix.find_first_of("uU") != std::string_view::npos;
  const bool isLong = suffix.find_first_of("lL") != std::string_view::npos ||
                      value > (saysUnsigned || base != 10 ? UINT32_MAX : INT32_MAX);
  const bool isUnsigned = saysUnsigned || value > (isLong ? INT64_MAX : INT32_MAX);
  return {Expression::Kind::Literal,
          fmt::format("{}{}", isUnsigned ? "unsigned " : "", isLong ? "long" : "int"),
          {},
          value};
}

Expression characterLiteral(std::string_view token) {
  const bool isEscaped = token.size() == 4;
  if (token.size() < 3 || token.back() != '\'') throw Error("a character needs its closing quote");
  const size_t escape = isEscaped ? std::string_view("0tnr").find(token[2]) : std::string_view::npos;
  const char value = escape == std::string_view::npos ? token[token.size() - 2] : "\0\t\n\r"[escape];
  return {Expression::Kind::Literal, "char", {}, static_cast<uint8_t>(value)};
}

template <class... Operands>
Expression node(Expression::Kind kind, std::string_view text, Operands... operands) {
  Expression result{kind, std::string(text)};
  (result.operands.push_back(std::move(operands)), ...);
  return result;
}

class Parser {
 public:
  explicit Parser(std::string_view text) {
    for (;;) {
      text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
      if (text.empty()) break;
      if (tokens_.size() == kMostTokens)
        throw Error(fmt::format("an expression may have at most {} tokens", kMostTokens));
      text.remove_prefix(tokens_.emplace_back(text.substr(0, tokenLength(text))).size());
    }
  }

  Expression parse() {
    Expression whole = startsType(0) ? parseType() : parseAssignment();
    if (!peek().empty()) fail("an operator");
    return whole;
  }

 private:
  class Deeper {
   public:
    explicit Deeper(unsigned& depth) : depth_(depth) {
      if (++depth > 2 * kDeepestNesting)
        throw Error(fmt::format("an expression may nest at most {} deep", kDeepestNesting));
    }
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { --depth_; }

   private:
    unsigned& depth_;
  };

  std::string_view peek(size_t ahead = 0) const { return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead] : ""; }
  std::string_view take() { return tokens_[next_++]; }
  bool accept(std::string_view token) { return peek() == token && !take().empty(); }
  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }
  [[noreturn]] void fail(std::string_view wanted) const {
    throw Error(
        fmt::format("expected {} {}", wanted, peek().empty() ? "at the end" : fmt::format("before '{}'", peek())));
  }
  std::string_view expectName() {
    if (!isName(peek())) fail("a name");
    return take();
  }

  Expression parseAssignment() {
    const Deeper deeper(depth_);
    Expression left = parseBinary(0);
    if (accept("?")) {
      Expression chosen = parseAssignment();
      expect(":");
      return node(Expression::Kind::Conditional, "", std::move(left), std::move(chosen), parseAssignment());
    }
    if (!isAmong(peek(), kAssignments)) return left;
    const std::string_view sign = take();
    return node(Expression::Kind::Assignment, sign.substr(0, sign.size() - 1), std::move(left), parseAssignment());
  }

  Expression parseBinary(size_t loosest) {
    Expression left = parseUnary();
    for (;;) {
      size_t level = loosest;
      while (level < kBinaryOperators.size() && !isAmong(peek(), kBinaryOperators[level])) ++level;
      if (level == kBinaryOperators.size()) return left;
      const std::string_view sign = take();
      left = node(Expression::Kind::Binary, sign, std::move(left), parseBinary(level + 1));
    }
  }

  /// Names are not looked up here, so one of the program's types is known by what follows it.
  bool startsType(size_t at) const {
    if (peek(at) == "@" || isAmong(peek(at), kTypeWords) || isAmong(peek(at), " const volatile struct enum "))
      return true;
    if (!isName(peek(at))) return false;
    size_t end = at + 1;
    while (peek(end) == "*") ++end;
    if (peek(end) != ")") return false;
    return end > at + 1 || isName(peek(end + 1)) || startsNumber(peek(end + 1)) || peek(end + 1) == "(";
  }

  Expression parseType() {
    Expression type{Expression::Kind::Type};
    for (;;) {
      if (accept("@")) {
        type.operands = {node(Expression::Kind::Name, expectName())};
      } else if (accept("*")) {
        ++type.bits;
      } else if (isAmong(peek(), " const volatile struct enum ")) {
        take();
      } else if (isName(peek()) && type.bits == 0) {
        type.text += fmt::format("{}{}", type.text.empty() ? "" : " ", take());
      } else {
        if (type.text.empty()) fail("a type");
        return type;
      }
    }
  }

  Expression parseUnary() {
    const Deeper deeper(depth_);
    if (isAmong(peek(), " - + ! ~ * & ")) {
      const std::string_view sign = take();
      return node(Expression::Kind::Unary, sign, parseUnary());
    }
    const bool isSize = accept("sizeof");
    if (peek() != "(" || !startsType(1))
      return isSize ? node(Expression::Kind::Sizeof, "", parseUnary()) : parsePostfix();
    take();
    Expression type = parseType();
    expect(")");
    return isSize ? node(Expression::Kind::Sizeof, "", std::move(type))
                  : node(Expression::Kind::Cast, "", std::move(type), parseUnary());
  }

  Expression parsePostfix() {
    Expression value = parsePrimary();
    for (;;) {
      if (accept("[")) {
        value = node(Expression::Kind::Binary, "[", std::move(value), parseAssignment());
        expect("]");
      } else if (accept(".") || accept("->")) {
        value = node(Expression::Kind::Member, expectName(), std::move(value));
      } else if (peek() == "(") {
        throw Error("the debugger does not call functions");
      } else {
        return value;
      }
    }
  }

  Expression parsePrimary() {
    if (accept("(")) {
      Expression inner = parseAssignment();
      expect(")");
      return inner;
    }
    if (accept("%")) return node(Expression::Kind::Name, fmt::format("${}", expectName()));
    if (isAmong(peek(), " true false ")) return {Expression::Kind::Literal, "bool", {}, take() == "true" ? 1U : 0U};
    if (accept("nullptr") || accept("NULL")) return {Expression::Kind::Literal, "long"};
    if (isName(peek())) return node(Expression::Kind::Name, take());
    if (startsNumber(peek())) return numberLiteral(take());
    if (!peek().starts_with('\'')) fail("a value");
    return characterLiteral(take());
  }

  std::vector<std::string_view> tokens_;
  size_t next_ = 0;
  unsigned depth_ = 0;
};

}  // namespace

Expression parseExpression(std::string_view text) { return Parser(text).parse(); }

}  // namespace cudaemu::analysis::debugger
