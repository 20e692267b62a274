#pragma once

#include <string>

namespace cudaemu::analysis {

/// "scale(float*, int)", without what nvcc adds to tell one file's symbols from another's. A plain name stays as it is.
std::string demangle(const std::string& symbol);

/// "scale": without the return type and the parameters.
std::string functionName(const std::string& symbol);

/// "partial", for a variable at any scope.
std::string variableName(const std::string& symbol);

/// Whether a path is in the CUDA toolkit, the system's headers or nvcc's generated stubs.
bool isSystemFile(std::string_view path);

}  // namespace cudaemu::analysis
