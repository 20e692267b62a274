#include "analysis/debugger/symbols/sources.h"

#include <sys/stat.h>

#include <fstream>

namespace cudaemu::analysis::debugger {
namespace {

std::vector<std::string> readLines(const std::string& path) {
  std::vector<std::string> lines;
  if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (lines.empty() && line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace

const std::vector<std::string>& Sources::linesOf(const std::string& path) {
  auto [entry, isNew] = files_.try_emplace(path);
  if (isNew) entry->second = readLines(path);
  for (auto folder = folders_.begin(); isNew && entry->second.empty() && folder != folders_.end(); ++folder)
    entry->second = readLines(*folder + '/' + fileName(path));
  return entry->second;
}

void Sources::addFolder(std::string folder) {
  folders_.push_back(std::move(folder));
  files_.clear();
}

}  // namespace cudaemu::analysis::debugger
