#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Parses a whole module. Throws SyntaxError.
Module parse(std::string_view text);

/// Reads only the version and the targets, which say whether the rest can be read.
Module parseHeader(std::string_view text);

}  // namespace cudaemu::ptx
