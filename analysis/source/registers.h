#pragma once

#include <charconv>
#include <optional>

#include "ptx/ir/ir.h"

namespace cudaemu::analysis {

/// The inverse of `Function::registerName`.
inline std::optional<ptx::RegisterId> registerNamed(const ptx::Function& code, std::string_view name) {
  for (const ptx::RegisterDeclaration& declared : code.registerDeclarations) {
    if (!declared.count && name == declared.name) return declared.first;
    if (!declared.count || !name.starts_with(declared.name)) continue;
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(name.begin() + declared.name.size(), name.end(), number);
    if (error == std::errc{} && end == name.end() && number < *declared.count) return declared.first + number;
  }
  return std::nullopt;
}

}  // namespace cudaemu::analysis
