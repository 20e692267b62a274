#include "ptx/parser/constants.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace cudaemu::ptx {
namespace {

using Kind = Operand::Kind;

struct Constant {
  Kind kind = Kind::Integer;
  uint64_t bits = 0;
  bool isUnsigned = false;

  static Constant ofReal(double value) { return {Kind::Float64, std::bit_cast<uint64_t>(value)}; }
  static Constant ofTruth(bool value) { return {Kind::Integer, value ? 1U : 0U}; }
  bool isInteger() const { return kind == Kind::Integer; }
  int64_t signedValue() const { return static_cast<int64_t>(bits); }
  double real() const {
    if (kind == Kind::Float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    if (kind == Kind::Float64) return std::bit_cast<double>(bits);
    return isUnsigned ? static_cast<double>(bits) : static_cast<double>(signedValue());
  }
};

template <class T, class... Base>
T convert(const Token& token, std::string_view digits, Base... base) {
  T value{};
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base...);
  if (error != std::errc{} || stop != end) Lexer::fail(token, fmt::format("bad number '{}'", token.text));
  return value;
}

Constant literal(const Token& token) {
  std::string_view text = token.text;
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' && text.size() == 10) return {Kind::Float32, convert<uint64_t>(token, text.substr(2), 16)};
  if (prefix == 'd' && text.size() == 18) return {Kind::Float64, convert<uint64_t>(token, text.substr(2), 16)};
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return Constant::ofReal(convert<double>(token, text));
  }
  const bool suffixed = text.ends_with('U');
  if (suffixed) text.remove_suffix(1);
  int base = text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    text.remove_prefix(2);
  }
  const auto bits = convert<uint64_t>(token, text, base);
  return {Kind::Integer, bits, suffixed || bits > INT64_MAX};
}

int precedenceOf(const Token& token) {
  constexpr std::array<std::pair<std::string_view, int>, 18> kOperators{{
      {"||", 1},
      {"&&", 2},
      {"|", 3},
      {"^", 4},
      {"&", 5},
      {"==", 6},
      {"!=", 6},
      {"<", 7},
      {">", 7},
      {"<=", 7},
      {">=", 7},
      {"<<", 8},
      {">>", 8},
      {"+", 9},
      {"-", 9},
      {"*", 10},
      {"/", 10},
      {"%", 10},
  }};
  if (token.kind != Token::Kind::Punctuation || token.text == "," || token.text == ";") return 0;
  const auto* found = std::ranges::find(kOperators, token.text, &std::pair<std::string_view, int>::first);
  return found == kOperators.end() ? 0 : found->second;
}

template <class T>
std::optional<bool> compare(std::string_view op, T a, T b) {
  if (op == "==") return a == b;
  if (op == "!=") return a != b;
  if (op == "<") return a < b;
  if (op == ">") return a > b;
  if (op == "<=") return a <= b;
  if (op == ">=") return a >= b;
  return std::nullopt;
}

Constant applyToReals(const Token& op, double a, double b) {
  if (const auto truth = compare(op.text, a, b)) return Constant::ofTruth(*truth);
  if (op.text == "+") return Constant::ofReal(a + b);
  if (op.text == "-") return Constant::ofReal(a - b);
  if (op.text == "*") return Constant::ofReal(a * b);
  if (op.text == "/") return Constant::ofReal(a / b);
  Lexer::fail(op, fmt::format("'{}' needs integers", op.text));
}

Constant apply(const Token& op, Constant a, Constant b) {
  if (!a.isInteger() || !b.isInteger()) return applyToReals(op, a.real(), b.real());
  const bool isUnsigned = a.isUnsigned || b.isUnsigned;
  const auto truth = isUnsigned ? compare(op.text, a.bits, b.bits) : compare(op.text, a.signedValue(), b.signedValue());
  if (truth) return Constant::ofTruth(*truth);
  if (op.text == "&&") return Constant::ofTruth(a.bits != 0 && b.bits != 0);
  if (op.text == "||") return Constant::ofTruth(a.bits != 0 || b.bits != 0);
  const auto result = [](uint64_t bits, bool asUnsigned) { return Constant{Kind::Integer, bits, asUnsigned}; };
  const uint64_t shift = b.bits & 63;
  switch (op.text[0]) {
    case '+': return result(a.bits + b.bits, isUnsigned);
    case '-': return result(a.bits - b.bits, isUnsigned);
    case '*': return result(a.bits * b.bits, isUnsigned);
    case '&': return result(a.bits & b.bits, true);
    case '|': return result(a.bits | b.bits, true);
    case '^': return result(a.bits ^ b.bits, true);
    case '<': return result(a.bits << shift, a.isUnsigned);
    case '>':
      return result(a.isUnsigned ? a.bits >> shift : static_cast<uint64_t>(a.signedValue() >> shift), a.isUnsigned);
    default: break;
  }
  if (b.bits == 0) Lexer::fail(op, "division by zero");
  if (op.text == "%") return result(a.bits % b.bits, false);
  if (isUnsigned) return result(a.bits / b.bits, true);
  return result(b.signedValue() == -1 ? 0 - a.bits : static_cast<uint64_t>(a.signedValue() / b.signedValue()), false);
}

Constant conditional(Lexer& lexer);

Constant unary(Lexer& lexer) {
  if (lexer.at(Token::Kind::Number)) return literal(lexer.take());
  if (lexer.accept("WARP_SZ")) return {Kind::Integer, 32};
  const Lexer::Nesting nesting(lexer);
  if (lexer.accept("+")) return unary(lexer);
  if (lexer.accept("!")) return Constant::ofTruth(unary(lexer).bits == 0);
  if (lexer.accept("~")) return {Kind::Integer, ~unary(lexer).bits, true};
  if (lexer.accept("-")) {
    Constant value = unary(lexer);
    const uint64_t sign = uint64_t{1} << (value.kind == Kind::Float32 ? 31 : 63);
    value.bits = value.isInteger() ? 0 - value.bits : value.bits ^ sign;
    return value;
  }
  if (!lexer.accept("(")) lexer.failExpecting("a number");
  if (lexer.at(".s64") || lexer.at(".u64")) {
    const bool isUnsigned = lexer.take().text == ".u64";
    lexer.expect(")");
    return {Kind::Integer, unary(lexer).bits, isUnsigned};
  }
  const Constant value = conditional(lexer);
  lexer.expect(")");
  return value;
}

Constant binary(Lexer& lexer, int above) {
  Constant left = unary(lexer);
  for (int precedence = 0; (precedence = precedenceOf(lexer.peek())) > above;) {
    const Token op = lexer.take();
    left = apply(op, left, binary(lexer, precedence));
  }
  return left;
}

Constant conditional(Lexer& lexer) {
  const Constant condition = binary(lexer, 0);
  if (!lexer.accept("?")) return condition;
  const Lexer::Nesting nesting(lexer);
  const Constant chosen = conditional(lexer);
  lexer.expect(":");
  const Constant other = conditional(lexer);
  return condition.bits != 0 ? chosen : other;
}

}  // namespace

Operand parseConstant(Lexer& lexer) {
  const Constant constant = conditional(lexer);
  return {.kind = constant.kind, .value = constant.signedValue()};
}

int64_t parseInteger(Lexer& lexer) {
  const Token start = lexer.peek();
  const Constant constant = conditional(lexer);
  if (!constant.isInteger()) Lexer::fail(start, "expected an integer");
  return constant.signedValue();
}

uint64_t parseCount(Lexer& lexer, uint64_t limit) {
  const Token token = lexer.expect(Token::Kind::Number, "a number");
  const Constant count = literal(token);
  if (!count.isInteger() || count.bits > limit) Lexer::fail(token, fmt::format("expected an integer up to {}", limit));
  return count.bits;
}

int64_t parseOffset(Lexer& lexer) { return lexer.at("+") || lexer.at("-") ? parseInteger(lexer) : 0; }

uint64_t bitsAs(const Operand& immediate, Type type) {
  const Constant constant{immediate.kind, static_cast<uint64_t>(immediate.value)};
  if (type == Type::F64 && constant.kind != Kind::Float64) return std::bit_cast<uint64_t>(constant.real());
  const bool narrows = constant.kind == Kind::Float64 && bitsOf(type) == 32;
  if (narrows || (type == Type::F32 && constant.isInteger())) {
    return std::bit_cast<uint32_t>(static_cast<float>(constant.real()));
  }
  return constant.bits;
}

}  // namespace cudaemu::ptx
