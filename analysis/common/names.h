#pragma once

#include <string>

namespace cudaemu::analysis {

/// "scale(float*, int)", without what nvcc adds to tell one file's symbols from another's. A plain name stays as it is.
std::string demangle(const std::string& symbol);

/// "scale": without the return type and the parameters.
std::string functionName(const std::string& symbol);

/// "partial", for a variable at any scope.
std::string variableName(const std::string& symbol);

/// A text for people: each long list of template arguments is `<...>`, and each symbol that was too long to demangle
/// has its plain name.
std::string withShortNames(std::string_view text);

/// Whether a path is in the CUDA toolkit, the system's headers or nvcc's generated stubs.
bool isSystemFile(std::string_view path);

/// Whether it is such a file, or one of a template library that projects keep a copy of, such as CUTLASS.
bool isLibraryFile(std::string_view path);

}  // namespace cudaemu::analysis
