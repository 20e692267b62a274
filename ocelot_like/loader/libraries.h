#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// What libraries.def says of a file, by its name.

namespace cudaemu::loader {

struct NvidiasLibrary {
  std::string_view start;
  bool isClosed;
};

inline constexpr std::array kNvidiasLibraries{
#define REPLACED(file, folder) NvidiasLibrary{file, false},
#define WRAPPED(start, folder) NvidiasLibrary{start, false},
#define CLOSED(start) NvidiasLibrary{start, true},
#include "ocelot_like/loader/libraries.def"
#undef REPLACED
#undef WRAPPED
#undef CLOSED
    NvidiasLibrary{"libnvshmem", false},  // PyTorch loads it. We stand in front of none of its functions.
};

inline const NvidiasLibrary* findNvidiasLibrary(std::string_view name) {
  const auto* found = std::ranges::find_if(kNvidiasLibraries, [&](auto each) { return name.starts_with(each.start); });
  return found == kNvidiasLibraries.end() ? nullptr : found;
}

/// Whether it cannot run here, and we do not replace it.
inline bool isClosedLibrary(std::string_view name) {
  const NvidiasLibrary* library = findNvidiasLibrary(name);
  return library != nullptr && library->isClosed;
}

}  // namespace cudaemu::loader
