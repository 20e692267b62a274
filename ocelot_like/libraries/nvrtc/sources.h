#pragma once

#include <string>
#include <vector>

namespace cudaemu::nvrtc {

/// A text that the program has given from memory, and the name that it gave with it.
struct Source {
  std::string name;
  std::string text;
};

/// Reports quote files, and these texts are in none, or in one that the program soon deletes. So each that the PTX
/// names is saved in our cache, and the PTX names that copy. It then still does when a client takes it from its own
/// cache.
std::string withSavedSources(std::string ptx, const std::vector<Source>& sources);

}  // namespace cudaemu::nvrtc
