#include "ocelot_like/run/stale_reports.h"

#include <fmt/core.h>

#include "ocelot_like/config/files.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"

namespace cudaemu::run {
namespace {

namespace fs = std::filesystem;

constexpr size_t kNone = std::string::npos;

/// The options are faulty, so a name among them may be the program's own argument, and its file the user's.
bool isOurs(const std::string& path) {
  const char* mark = path.ends_with(".html")    ? "<title>cudaemu: "
                     : path.ends_with(".xml")   ? R"(<testsuite name="cudaemu" tests=)"
                     : path.ends_with(".sarif") ? R"("name": "cudaemu")"
                                                : R"("checkedLaunches")";
  return config::readFile(path).find(mark) != kNone;
}

}  // namespace

std::vector<std::string> reportsNamedIn(std::string_view text) {
  std::vector<std::string> names;
  for (size_t at = 0; (at = text.find("files", at)) != kNone;) {
    at = text.find_first_not_of("\"=: \t\r\n", at + std::string_view("files").size());
    if (at == kNone || text[at] != '[') continue;
    while ((at = text.find_first_of("\"]}", at + 1)) != kNone && text[at] == '"') {
      const size_t start = at + 1;
      if ((at = text.find('"', start)) == kNone) break;
      names.emplace_back(text.substr(start, at - start));
    }
  }
  return names;
}

std::vector<std::string> configuredReports(const std::string& path) try {
  return config::load(path).configuration.reportFiles;
} catch (const config::Error&) {
  std::error_code ignored;
  for (const char* file :
       {path.c_str(), static_cast<const char*>(std::getenv("CUDAEMU_CONFIG")), "configure.json", "configure.ocelot"}) {
    if (file == nullptr || !fs::is_regular_file(file, ignored)) continue;
    try {
      return reportsNamedIn(config::readFile(file, 16 << 20));
    } catch (const config::Error&) {  // The user is being told so.
    }
  }
  return {};
}

void replaceStaleReports(const std::vector<std::string>& names, std::string_view why, fs::file_time_type start) {
  for (const std::string& name : names) {
    const std::string path = expandPlaceholders(name);
    std::error_code ignored;
    try {
      if (fs::is_regular_file(path, ignored) && fs::last_write_time(path, ignored) <= start && isOurs(path))
        writeViews({path}, {.incomplete = {fmt::format("{}: {}", analysis::kUnfinished, why)}});
    } catch (const config::Error& error) {
      say(error.what());
    }
  }
}

}  // namespace cudaemu::run
