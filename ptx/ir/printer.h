#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Text that ptxas accepts, and that parses back to an equal module.
std::string print(const Module& module);

/// One instruction, without its semicolon.
std::string print(const Module& module, const Function& function, const Instruction& instruction);

}  // namespace cudaemu::ptx
