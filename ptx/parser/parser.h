#pragma once

#include "ptx/ir.h"

namespace cudaemu::ptx {

/// Parses a whole module. Throws SyntaxError.
Module parse(std::string_view text);

}  // namespace cudaemu::ptx
