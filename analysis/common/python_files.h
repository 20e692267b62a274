#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cudaemu::analysis {

/// Whether a file belongs to Python itself or to an installed package, and so is not the user's own.
inline bool isPythonLibrary(std::string_view path) {
  constexpr std::array kMarks{"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen "};
  return std::ranges::any_of(kMarks, [&](std::string_view mark) { return path.find(mark) != std::string_view::npos; });
}

}  // namespace cudaemu::analysis
