#include "ocelot_like/run/shared_report.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "analysis/reports/json.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/process_status.h"

namespace cudaemu::run {
namespace {

namespace fs = std::filesystem;
using analysis::Report;

/// What the processes that have ended found. It sorts before the other parts.
constexpr const char* kEnded = "0.json";

fs::path folderOf(const config::Configuration& configuration) {
  const fs::path first = configuration.reportFiles.at(0);
  return first.parent_path() / ".cudaemu" / first.filename();
}

/// Makes the folder, and holds it against other processes. If either fails, the next write says why.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    descriptor_ = open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    ::flock(descriptor_, LOCK_UN);  // A forked child may have the descriptor too.
    close(descriptor_);
  }

 private:
  int descriptor_;
};

/// Whether another process uses the folder. From now until it ends, this one does.
bool joinsOthers(const fs::path& folder) {
  const int descriptor = open((folder / "users").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  struct flock lock{};
  lock.l_type = F_RDLCK;
  fcntl(descriptor, F_SETLK, &lock);
  lock.l_type = F_WRLCK;
  return fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::vector<fs::path> filesIn(const fs::path& folder, std::string_view extension) {
  std::error_code ignored;
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    if (file.extension() == extension) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

void forgetRun(const fs::path& folder) {
  std::error_code ignored;
  for (const char* extension : {".json", ".run", ".program"}) {
    for (const fs::path& file : filesIn(folder, extension)) fs::remove(file, ignored);
  }
}

/// Keeps the cost of a save from growing with the number of processes that have ended.
void gatherEnded(const fs::path& folder) {
  Report all;
  std::vector<fs::path> gathered;
  for (const fs::path& file : filesIn(folder, ".json")) {
    const Report part = analysis::reportFromJson(config::readFile(file));
    if (file.filename() != kEnded && std::ranges::count(part.incomplete, analysis::kUnfinished) != 0) continue;
    all.merge(part);
    if (file.filename() != kEnded) gathered.push_back(file);
  }
  if (!gathered.empty()) config::writeFile(folder / kEnded, analysis::toJson(all));
  for (const fs::path& file : gathered) fs::remove(file);
}

/// A run is one command of the user's, with all that it starts: the outermost process of this one's job. A driver that
/// is older than the configuration, such as an editor or a notebook, starts runs and is not part of one.
std::string runOfThisProcess() {
  using namespace std::chrono_literals;
  constexpr auto kClockTicks = 50ms;  // Both times are rounded.
  std::error_code ignored;
  const fs::file_time_type configured = fs::last_write_time(config::load({}).path, ignored);
  ProcessStatus outermost = ProcessStatus::of(getpid());
  for (;;) {
    ProcessStatus parent = ProcessStatus::of(outermost.parent);
    const bool isScript = parent.name.ends_with("sh");
    if (parent.group != getpgrp() || parent.id == 0) break;
    if (!isScript && fs::file_time_type::clock::now() - parent.age() + kClockTicks < configured) break;
    outermost = std::move(parent);
  }
  return fmt::format("{} {} {}", outermost.id, outermost.startTick, configured.time_since_epoch().count());
}

fs::path markOfRun(const fs::path& folder, std::string_view run) { return folder / (analysis::digest(run) + ".run"); }

}  // namespace

SharedReport::SharedReport(const config::Configuration& configuration) : configuration_(configuration) {
  if (configuration.reportFiles.empty()) return;
  folder_ = folderOf(configuration);
  part_ = newRunFile(folder_.string());
  std::error_code ignored;
  if (const char* endedRun = runVariable(kRunFolderVariable)) {
    isOutdated_ = !fs::exists(markOfRun(folder_, endedRun), ignored);
    return;
  }
  const fs::path run = markOfRun(folder_, runOfThisProcess());
  const fs::path program =
      folder_ / (analysis::digest(fs::read_symlink("/proc/self/exe", ignored).string()) + ".program");
  const FolderLock lock(folder_);
  const bool isRebuilt = fs::exists(program, ignored) &&
                         fs::last_write_time(program, ignored) != fs::last_write_time("/proc/self/exe", ignored);
  const bool goesOn = fs::exists(run, ignored) && fs::exists(configuration.reportFiles[0], ignored) && !isRebuilt;
  if (!joinsOthers(folder_) && !goesOn) forgetRun(folder_);
  for (const fs::path& mark : {run, program}) std::ofstream(mark).close();
  fs::last_write_time(program, fs::last_write_time("/proc/self/exe", ignored), ignored);
  gatherEnded(folder_);
}

void SharedReport::write(const Report& own) const {
  if (isOutdated_) return;
  if (folder_.empty()) return writeReports(configuration_, own);
  const FolderLock lock(folder_);
  Report all;
  for (const fs::path& file : filesIn(folder_, ".json")) {
    if (file != part_) all.merge(analysis::reportFromJson(config::readFile(file)));
  }
  all.merge(own);
  writeReports(configuration_, std::move(all));
  config::writeFile(part_, analysis::toJson(own));
}

void SharedReport::reset(const config::Configuration& configuration) {
  if (!configuration.reportFiles.empty()) forgetRun(folderOf(configuration));
}

void SharedReport::leaveOpen(const config::Configuration& configuration, const std::string& runFolder,
                             const Report& report) {
  if (configuration.reportFiles.empty()) return;
  const fs::path folder = folderOf(configuration);
  const FolderLock lock(folder);
  config::writeFile(folder / kEnded, analysis::toJson(report));
  config::writeFile(markOfRun(folder, runFolder), {});
}

}  // namespace cudaemu::run
