#pragma once

#include <functional>

#include "ptx/ir/ir.h"
#include "ptx/parser/lexer.h"

namespace cudaemu::ptx {

/// Gives the variable or function that a name in an initialiser stands for, or throws SyntaxError.
using SymbolResolver = std::function<Operand(const Token&)>;

Linkage parseLinkage(Lexer& lexer);

/// An `.align 8` that stands before the state space.
std::optional<uint32_t> acceptAlignment(Lexer& lexer);

/// The state space that the next token names, if it names one.
std::optional<Space> peekSpace(const Lexer& lexer);

/// Reads the `.align 8 .v2 .f32` that follows a state space, into a variable that has no name yet.
Variable parseVariableType(Lexer& lexer, Space space, Linkage linkage);

/// Reads an array's dimensions and any initialiser.
void parseDimensionsAndInitializer(Lexer& lexer, Variable& variable, const SymbolResolver& resolve);

/// Reads `.pragma`'s strings, which only advise the assembler.
void skipPragma(Lexer& lexer);

}  // namespace cudaemu::ptx
