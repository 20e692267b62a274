#pragma once

#include "ptx/ir/ir.h"
#include "ptx/parser/lexer.h"

namespace cudaemu::ptx {

/// Evaluates a constant expression (PTX ISA 4.5) to an Integer, Float32 or Float64 operand.
Operand parseConstant(Lexer& lexer);
int64_t parseInteger(Lexer& lexer);
/// One integer literal in [0, limit], with no operators after it.
uint64_t parseCount(Lexer& lexer, uint64_t limit = UINT32_MAX);
/// An optional `+ N` or `- N` after a name.
int64_t parseOffset(Lexer& lexer);

/// The bits of an immediate that stands where a `type` is wanted.
uint64_t bitsAs(const Operand& immediate, Type type);

}  // namespace cudaemu::ptx
