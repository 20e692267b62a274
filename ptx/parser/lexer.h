#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cudaemu::ptx {

struct Token {
  enum class Kind : uint8_t {
    Word,       ///< An identifier with any dotted suffixes: `%tid.x`, `ld.global.L2::128B.f32`.
    Directive,  ///< `.reg`
    Number,
    String,  ///< With its quotes.
    Punctuation,
    End,
  };

  Kind kind = Kind::End;
  std::string_view text;
  uint32_t line = 1;
  uint32_t column = 1;
};

/// Splits PTX text into tokens, with one of look-ahead. Failures throw SyntaxError.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  bool at(std::string_view text) const { return token_.text == text; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// `what` names the token in the error.
  Token expect(Token::Kind kind, std::string_view what);
  /// A string's value.
  std::string expectString();
  /// Passes over a block in braces, far more quickly than by tokens. Does nothing, and gives false, if there is no
  /// whole block here, or if it may declare a function, or a variable that outlives a launch.
  bool skipPlainBlock();

  [[noreturn]] void failExpecting(std::string_view what) const;
  [[noreturn]] static void fail(const Token& where, const std::string& cause);
  /// Throws InvalidPtx.
  [[noreturn]] static void reject(const Token& where, const std::string& cause);

  /// Bounds the recursion of a parser, for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(Lexer& lexer);
    ~Nesting() { --lexer_.depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    Lexer& lexer_;
  };

 private:
  char charAt(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  void startToken();
  void skipBlanks();
  size_t endOfName(size_t position, bool dotted) const;
  size_t endOfNumber() const;
  size_t endOfString() const;
  void scan();

  std::string_view text_;
  size_t position_ = 0;
  size_t lineStart_ = 0;
  unsigned depth_ = 0;
  Token token_;
};

}  // namespace cudaemu::ptx
