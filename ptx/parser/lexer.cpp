#include "ptx/parser/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "ptx/ir/error.h"

namespace cudaemu::ptx {
namespace {

constexpr unsigned kMaxNesting = 200;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool continuesName(char c) { return isLetter(c) || isDigit(c) || c == '_' || c == '$'; }

bool isOperatorPair(char a, char b) {
  return (a == b && (a == '<' || a == '>' || a == '&' || a == '|')) ||
         (b == '=' && (a == '<' || a == '>' || a == '=' || a == '!'));
}

/// What follows the `#` of `#line 7 "a.ptx"` or `# 7 "a.ptx"`, which a preprocessor leaves.
bool isLineMarker(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.starts_with("line") || (!text.empty() && isDigit(text[0]));
}

constexpr size_t kStretch = 16;
using Stretch [[gnu::vector_size(kStretch)]] = char;

/// Whether `skipPlainBlock` must look at a character, or which it must of a stretch.
template <class Characters>
auto notableAmong(const char* at) {
  std::array<Characters, 3> near;
  for (size_t n = 0; n < near.size(); ++n) std::memcpy(&near[n], at + n - 1, sizeof(Characters));
  const auto is = [](Characters c, auto... any) { return (+(c == any) | ...); };
  const auto& [before, own, after] = near;
  const auto followsBlank = +(before <= ' ') | is(before, ';', '{', '}', ':', '/');
  return is(own, '{', '}', '"', '/') | (is(own, '.') & followsBlank & is(after, 'c', 'e', 'f', 'g', 'v', 'w'));
}

/// The lines that end in a stretch of text, or nothing if it has a notable character.
std::optional<unsigned> linesInDull(const char* at) {
  using Halves = std::array<uint64_t, 2>;
  if (const auto notable = std::bit_cast<Halves>(notableAmong<Stretch>(at)); (notable[0] | notable[1]) != 0)
    return std::nullopt;
  Stretch stretch;
  std::memcpy(&stretch, at, kStretch);
  const auto ends = std::bit_cast<Halves>(-(stretch == '\n'));
  return (ends[0] + ends[1]) * 0x0101010101010101 >> 56;  // The sum of the bytes.
}

bool beginsOuterDeclaration(std::string_view text) {
  constexpr std::array kWords{".global", ".const", ".func", ".extern", ".visible", ".weak", ".common"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return text.starts_with(word); });
}

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text.substr(0, text.find_last_not_of('\0') + 1)) {
  if (text_.starts_with("\xEF\xBB\xBF")) position_ = lineStart_ = 3;
  scan();
}

Lexer::Nesting::Nesting(Lexer& lexer) : lexer_(lexer) {
  if (lexer.depth_ == kMaxNesting) fail(lexer.peek(), fmt::format("nested more than {} deep", kMaxNesting));
  ++lexer.depth_;
}

Token Lexer::take() {
  const Token taken = token_;
  scan();
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) failExpecting(fmt::format("'{}'", text));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) failExpecting(what);
  return take();
}

std::string Lexer::expectString() {
  const std::string_view quoted = expect(Token::Kind::String, "a string").text;
  const auto isOctal = [](char c) { return c >= '0' && c <= '7'; };
  std::string value;
  for (size_t n = 1; n + 1 < quoted.size(); ++n) {
    if (quoted[n] != '\\' || !isOctal(quoted[++n])) {
      value += quoted[n];
      continue;
    }
    int code = quoted[n] - '0';
    for (int digits = 1; digits < 3 && isOctal(quoted[n + 1]); ++digits) code = code * 8 + (quoted[++n] - '0');
    value += static_cast<char>(code);
  }
  return value;
}

bool Lexer::skipPlainBlock() {
  if (!at("{")) return false;
  size_t next = position_;
  size_t lines = 0;
  size_t lookEnd = 0;
  for (unsigned depth = 1; depth != 0;) {
    if (next + 1 >= text_.size() && charAt(next) != '}') return false;
    if (next >= lookEnd && next + kStretch < text_.size()) {
      const std::optional<unsigned> dull = linesInDull(&text_[next]);
      lookEnd = next + kStretch;
      if (dull) next = lookEnd, lines += *dull;
      continue;
    }
    const size_t first = next++;
    const char c = text_[first];
    if (c == '\n') ++lines;
    if (c == '{') ++depth;
    if (c == '}') --depth;
    if (c == '.' && notableAmong<char>(&text_[first]) != 0 && beginsOuterDeclaration(text_.substr(first))) return false;
    if (c != '"' && (c != '/' || (text_[next] != '/' && text_[next] != '*'))) continue;
    const std::string_view close = c == '"' ? "\"" : text_[next] == '/' ? "\n" : "*/";
    const size_t end = text_.find(close, c == '"' ? next : next + 1);
    if (end == std::string_view::npos || (c == '"' && text_[end - 1] == '\\')) return false;
    next = end + close.size();
    lines += static_cast<size_t>(std::count(text_.begin() + first, text_.begin() + next, '\n'));
  }
  token_.line += static_cast<uint32_t>(lines);
  if (lines != 0) lineStart_ = text_.rfind('\n', next - 1) + 1;
  position_ = next;
  scan();
  return true;
}

void Lexer::failExpecting(std::string_view what) const {
  if (at(Token::Kind::End)) reject(token_, fmt::format("expected {}, but the text ends", what));
  fail(token_, fmt::format("expected {}, but found '{}'", what, token_.text.substr(0, 60)));
}

void Lexer::fail(const Token& where, const std::string& cause) { throw SyntaxError(where.line, where.column, cause); }

void Lexer::reject(const Token& where, const std::string& cause) { throw InvalidPtx(where.line, where.column, cause); }

void Lexer::startToken() { token_.column = static_cast<uint32_t>(position_ - lineStart_ + 1); }

void Lexer::skipBlanks() {
  size_t commentEnd = 0;
  for (; position_ < text_.size(); ++position_) {
    const char c = text_[position_];
    if (c == '\n') {
      ++token_.line;
      lineStart_ = position_ + 1;
    } else if (position_ < commentEnd || c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v') {
      continue;
    } else if ((c == '/' && charAt(position_ + 1) == '/') || (c == '#' && isLineMarker(text_.substr(position_ + 1)))) {
      commentEnd = text_.find('\n', position_);
    } else if (c == '/' && charAt(position_ + 1) == '*') {
      startToken();
      commentEnd = text_.find("*/", position_ + 2);
      if (commentEnd == std::string_view::npos) reject(token_, "this comment never ends");
      commentEnd += 2;
    } else {
      return;
    }
  }
}

size_t Lexer::endOfName(size_t position, bool dotted) const {
  for (;;) {
    const char c = charAt(position);
    if (continuesName(c) || (dotted && c == '.' && continuesName(charAt(position + 1)))) {
      ++position;
    } else if (c == ':' && charAt(position + 1) == ':') {
      position += 2;
    } else {
      return position;
    }
  }
}

size_t Lexer::endOfNumber() const {
  const char second = charAt(position_ + 1);
  const bool decimal = text_[position_] != '0' || !isLetter(second) || second == 'e' || second == 'E';
  for (size_t end = position_ + 1;; ++end) {
    const char c = charAt(end);
    const bool exponentSign = (c == '+' || c == '-') && (text_[end - 1] == 'e' || text_[end - 1] == 'E');
    if (!isLetter(c) && !isDigit(c) && !(decimal && (c == '.' || exponentSign))) return end;
  }
}

size_t Lexer::endOfString() const {
  for (size_t end = position_ + 1; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '"') return end + 1;
    if (text_[end] == '\\') ++end;
  }
  fail(token_, "this string never ends");
}

void Lexer::scan() {
  skipBlanks();
  startToken();
  const char c = charAt(position_);
  const char next = charAt(position_ + 1);
  size_t end = position_;
  if (position_ == text_.size()) {
    token_.kind = Token::Kind::End;
  } else if (isDigit(c) || (c == '.' && isDigit(next))) {
    token_.kind = Token::Kind::Number;
    end = endOfNumber();
  } else if (continuesName(c) || (c == '%' && continuesName(next))) {
    token_.kind = Token::Kind::Word;
    end = endOfName(position_ + 1, true);
  } else if (c == '.' && continuesName(next)) {
    token_.kind = Token::Kind::Directive;
    end = endOfName(position_ + 1, false);
  } else if (c == '"') {
    token_.kind = Token::Kind::String;
    end = endOfString();
  } else if (std::string_view(",;:()[]{}<>+-*/%&|^~!?=@").find(c) != std::string_view::npos) {
    token_.kind = Token::Kind::Punctuation;
    end += isOperatorPair(c, next) ? 2 : 1;
  } else if (c > ' ' && c < 127) {
    fail(token_, fmt::format("stray '{}'", c));
  } else {
    fail(token_, fmt::format("stray byte {:#04x}; PTX is ASCII text", static_cast<uint8_t>(c)));
  }
  token_.text = text_.substr(position_, end - position_);
  position_ = end;
}

}  // namespace cudaemu::ptx
