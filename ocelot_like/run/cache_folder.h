#pragma once

#include <cstdlib>
#include <filesystem>

namespace cudaemu::run {

/// It need not exist.
inline std::filesystem::path cacheFolder() {
  if (const char* chosen = std::getenv("XDG_CACHE_HOME")) return std::filesystem::path(chosen) / "cudaemu";
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home == nullptr ? "/nonexistent" : home) / ".cache/cudaemu";
}

}  // namespace cudaemu::run
