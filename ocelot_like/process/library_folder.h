#pragma once

#include <dlfcn.h>

#include <filesystem>

namespace cudaemu::process {

/// Where this library really lies, by whichever link it was loaded.
inline std::filesystem::path libraryFolder() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&libraryFolder), &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path();
}

}  // namespace cudaemu::process
