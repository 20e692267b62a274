#pragma once

#include <string>

#include "analysis/common/regex.h"

namespace cudaemu::analysis {

/// As `demangle`, whatever the symbol's length. That one leaves a symbol of more than 1,024 bytes as it is, which is
/// how reports store it and suppressions know it. A signature stays as it is, and so does all in a build without LLVM.
const std::string& demangleFully(const std::string& symbol);

/// Whether it is found in the signature, as either function gives that.
bool namesKernel(const Regex& pattern, const std::string& symbol);

}  // namespace cudaemu::analysis
