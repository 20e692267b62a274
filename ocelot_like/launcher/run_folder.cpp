#include "ocelot_like/launcher/run_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "analysis/reports/json.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::launcher {
namespace {

namespace fs = std::filesystem;

/// Their names begin with the time, so they come oldest first.
std::vector<fs::path> reportsIn(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code gone;  // `isIntact` tells of that.
  for (const fs::path& file : fs::recursive_directory_iterator(folder, gone)) {
    if (file.extension() == ".json") files.push_back(file);
  }
  std::ranges::sort(files, {}, &fs::path::filename);
  return files;
}

/// Where a folder may be made, the best first. Tests empty $TMPDIR.
std::vector<fs::path> homes() {
  std::error_code ignored;
  const fs::path temporary = fs::absolute(fs::temp_directory_path(ignored), ignored);
  std::vector<fs::path> all{"/dev/shm", "/var/tmp"};
  std::erase_if(all, [&](const fs::path& home) { return fs::equivalent(home, temporary, ignored); });
  all.push_back(temporary);
  return all;
}

}  // namespace

RunFolder::RunFolder() {
  std::error_code ignored;
  if (const char* outer = std::getenv(run::kRunFolderVariable); outer != nullptr && fs::is_directory(outer, ignored))
    outer_ = outer;
  for (const fs::path& home : isNested() ? std::vector<fs::path>{outer_} : homes()) {
    path_ = home / "cudaemu-XXXXXX";
    if (mkdtemp(path_.data()) != nullptr) return;
  }
  throw config::Error(fmt::format("cannot make {}: {}", path_, std::strerror(errno)));
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

bool RunFolder::isIntact() const {
  std::error_code ignored;
  return fs::exists(isNested() ? path_ : processTablePath(), ignored);
}

analysis::Report RunFolder::merged() const {
  analysis::Report report;
  for (const fs::path& file : reportsIn(path_)) report.merge(analysis::reportFromJson(config::readFile(file)));
  // A process may have died before it saved a finding's count.
  for (analysis::Finding& finding : report.findings) finding.count = std::max<uint64_t>(finding.count, 1);
  return report;
}

bool RunFolder::holdsOnly(pid_t process) const {
  const std::string ending = fmt::format("-{}.json", process);
  return std::ranges::all_of(reportsIn(path_), [&](const fs::path& file) { return file.string().ends_with(ending); });
}

void RunFolder::handOver(const analysis::Report& report) const {
  if (isNested()) config::writeFile(run::newRunFile(outer_), analysis::toJson(report));
}

}  // namespace cudaemu::launcher
