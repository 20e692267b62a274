#pragma once

#include <map>
#include <string>
#include <vector>

namespace cudaemu::analysis::debugger {

/// The program's source files, each read once.
class Sources {
 public:
  /// Without their line ends. Empty if the file cannot be read.
  const std::vector<std::string>& linesOf(const std::string& path);
  /// Files that have moved are also sought there, by their last name.
  void addFolder(std::string folder);

 private:
  std::vector<std::string> folders_;
  std::map<std::string, std::vector<std::string>> files_;
};

inline std::string fileName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace cudaemu::analysis::debugger
