#pragma once

#include "ptx/ir/ir.h"

// What NVIDIA's assembler rejects in PTX that parses. The rules are the common ones, and where in doubt they accept.

namespace cudaemu::ptx {

/// Whether NVIDIA has published such a version, or soon may. 90 stands for 9.0.
bool isPlausibleVersion(unsigned version);

/// Targets, forms of instructions and types of operands. Gives a sentence for each error, with its line.
std::vector<std::string> checkInstructions(const Module& module);

/// The sizes of parameters, constants and each kernel's shared variables.
std::optional<std::string> checkSizes(const Module& module, uint64_t mostSharedBytes);

}  // namespace cudaemu::ptx
