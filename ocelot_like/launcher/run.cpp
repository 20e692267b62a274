// `cudaemu run`: starts the program with the library preloaded, and merges the reports of all its processes.

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "analysis/findings/json.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/launcher/options.h"

namespace cudaemu::launcher {
namespace {

namespace fs = std::filesystem;

class RunFolder {
 public:
  RunFolder() : path_(fs::temp_directory_path() / "cudaemu-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw config::Error(fmt::format("cannot make {}: {}", path_, std::strerror(errno)));
  }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  analysis::Report merged() const {
    analysis::Report report;
    for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(path_), {})) {
      if (file.extension() == ".json") report.merge(analysis::reportFromJson(config::readFile(file)));
    }
    return report;
  }

 private:
  std::string path_;
};

void prepend(const char* variable, const std::string& entry) {
  const char* before = std::getenv(variable);
  setenv(variable, (before == nullptr || *before == 0 ? entry : entry + ':' + before).c_str(), 1);
}

/// Gives the status as a shell would.
int spawnAndWait(Arguments command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ)) {
    throw config::Error(fmt::format("cannot run {}: {}", command[0], std::strerror(error)));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

int run(const Arguments& arguments) {
  const auto [loaded, command] = parseOptions(arguments);
  const config::Configuration& configuration = loaded.configuration;
  if (command.empty()) throw config::Error("run needs a program; see cudaemu --help");
  config::writeReports(configuration, {.incomplete = {"the run has not finished"}});

  const RunFolder folder;
  const fs::path libraries = fs::canonical("/proc/self/exe").parent_path().parent_path() / "lib";
  setenv(config::kSettingsVariable, toJson(configuration).c_str(), 1);
  setenv(config::kRunFolderVariable, folder.path().c_str(), 1);
  prepend("LD_PRELOAD", libraries / "libcudaemu.so");
  prepend("LD_LIBRARY_PATH", libraries / "cudaemu");
  const int status = spawnAndWait(command);

  analysis::Report report = folder.merged();
  if (configuration.requireLaunch && report.launches == 0) {
    fmt::print(stderr, "cudaemu: incomplete: {}\n",
               report.incomplete.emplace_back("no kernel was launched, and --require-launch asks for one"));
  }
  config::writeReports(configuration, report);
  if (!configuration.quiet) fmt::print(stderr, "cudaemu: {}\n", analysis::summarise(report));
  return config::exitStatus(configuration, report, status);
}

}  // namespace cudaemu::launcher
