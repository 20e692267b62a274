#pragma once

#include <string>

namespace cudaemu::config {

/// Throws Error, with the path and the cause.
std::string readFile(const std::string& path, size_t limit = std::string::npos);

/// Replaces the file in one step, so that a reader or a crash never meets half of it. Throws Error.
void writeFile(const std::string& path, std::string_view contents);

}  // namespace cudaemu::config
