#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudaemu::analysis::debugger {

/// A C expression, with gdb's `@` and `$` and cuda-gdb's `(@shared float*)`.
struct Expression {
  enum class Kind : uint8_t {
    Literal,     ///< `bits`, of the type called `text`.
    Name,        ///< A variable, an enumerator, a register or a value of the history.
    Unary,       ///< `text` is the operator.
    Binary,      ///< Likewise; `[` and `@` are among them.
    Assignment,  ///< `text` is what comes before the `=`.
    Conditional,
    Member,  ///< `text` is its name.
    Type,    ///< `text` with `bits` stars. An operand names its state space.
    Cast,    ///< Its operands are a Type and a value.
    Sizeof,
  };

  Kind kind;
  std::string text{};
  std::vector<Expression> operands{};
  uint64_t bits = 0;
};

/// Throws Error, also for text that nests more than 100 deep or has more than 1,000 tokens.
Expression parseExpression(std::string_view text);

}  // namespace cudaemu::analysis::debugger
