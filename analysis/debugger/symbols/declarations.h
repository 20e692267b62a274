#pragma once

#include "analysis/debug_info/debug_info.h"
#include "analysis/debugger/symbols/sources.h"

// Without DWARF, PTX still says where parameters and variables lie, and mangled names give some of their types. The
// rest is read from their declarations in the source. What does not fit the PTX stays as the PTX has it.

namespace cudaemu::analysis::debugger {

/// A function's parameters and shared variables.
Scope guessScope(const ptx::Module& module, uint32_t function, Sources& sources, Types& types);
std::vector<Variable> guessGlobals(const ptx::Module& module, Sources& sources, Types& types);

}  // namespace cudaemu::analysis::debugger
