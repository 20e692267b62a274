#include "ocelot_like/libraries/nvrtc/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "analysis/findings/finding.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/run/cache_folder.h"

namespace cudaemu::nvrtc {
namespace {

namespace fs = std::filesystem;

/// Whether the file will be there for a report to quote. CuPy compiles in a temporary folder of Python's.
bool isLasting(const fs::path& path) {
  return fs::is_regular_file(path) && !path.string().starts_with((fs::temp_directory_path() / "tmp").string());
}

/// Nothing if the path will do, or if there is no room for a copy.
std::optional<std::string> savedCopy(const fs::path& path, const std::vector<Source>& sources) try {
  const auto source = std::ranges::find_if(
      sources, [&](const Source& each) { return path == each.name || path.string().ends_with('/' + each.name); });
  if (source == sources.end() || isLasting(path)) return std::nullopt;
  const fs::path copy = run::cacheFolder() / "sources" / analysis::digest(source->text) / path.filename();
  if (!fs::exists(copy)) {
    fs::create_directories(copy.parent_path());
    config::writeFile(copy, source->text);
  }
  return copy;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

std::string withSavedSources(std::string ptx, const std::vector<Source>& sources) {
  for (size_t at = 0; (at = ptx.find("\n\t.file\t", at)) != std::string::npos; ++at) {
    const size_t open = ptx.find('"', at);
    const size_t close = open == std::string::npos ? open : ptx.find('"', open + 1);
    if (close == std::string::npos) break;
    if (const auto copy = savedCopy(ptx.substr(open + 1, close - open - 1), sources))
      ptx.replace(open, close + 1 - open, fmt::format("{:?}", *copy));
  }
  return ptx;
}

}  // namespace cudaemu::nvrtc
