// `cudaemu run` and `build`: start a program with the library preloaded, and merge the reports of all its processes.

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "analysis/findings/json.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/outputs.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/launcher/system.h"

namespace cudaemu::launcher {
namespace {

namespace fs = std::filesystem;

class RunFolder {
 public:
  RunFolder() : path_(fs::absolute(fs::temp_directory_path()) / "cudaemu-XXXXXX") {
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

/// Puts an entry first in a list in the environment, for as long as it lives.
class Prepended {
 public:
  Prepended(const char* variable, const std::string& entry) : variable_(variable) {
    if (const char* before = std::getenv(variable)) before_ = before;
    setenv(variable, (before_.empty() ? entry : entry + ':' + before_).c_str(), 1);
  }
  Prepended(const Prepended&) = delete;
  Prepended& operator=(const Prepended&) = delete;
  ~Prepended() { setenv(variable_, before_.c_str(), 1); }

 private:
  const char* variable_;
  std::string before_;
};

/// The loader splits its variables at spaces and colons, and has no quoting.
fs::path loadableLibraryFolder(const RunFolder& folder) {
  const auto isPlain = [](const std::string& path) { return path.find_first_of(" \t\n:;$") == std::string::npos; };
  const fs::path real = libraryFolder();
  if (!fs::exists(real / "libcudaemu.so"))
    throw config::Error(fmt::format("libcudaemu.so is not in {}", real.string()));
  if (isPlain(real)) return real;
  if (!isPlain(folder.path()))
    throw config::Error("the paths of both cudaemu and $TMPDIR hold a space or colon, which the loader cannot take");
  fs::create_directory_symlink(real, folder.path() + "/lib");
  return folder.path() + "/lib";
}

void sayClosingLines(const analysis::Report& report) {
  for (const auto& [folder, trace] : report.measurements.traces) {
    config::say(fmt::format("wrote {} with {} to {}", analysis::counted(trace.launches, "launch", "launches"),
                            analysis::counted(trace.instructions, "warp instruction"), folder));
  }
  config::say(analysis::summarise(report));
}

}  // namespace

int supervise(config::Configuration configuration, const Arguments& command) {
  if (command.empty()) throw config::Error("there is no program to run; see cudaemu --help");
  config::prepareOutputs(configuration);
  config::writeReports(configuration, {.incomplete = {config::kUnfinished}});

  const RunFolder folder;
  const fs::path libraries = loadableLibraryFolder(folder);
  setenv(config::kSettingsVariable, toJson(configuration).c_str(), 1);
  setenv(config::kRunFolderVariable, folder.path().c_str(), 1);
  const Prepended preload("LD_PRELOAD", libraries / "libcudaemu.so");
  const Prepended standIns("LD_LIBRARY_PATH", libraries / "cudaemu");
  const Prepended sanitiser("ASAN_OPTIONS", "verify_asan_link_order=0");
  const Ending ending = spawnAndWait(command);

  analysis::Report report = folder.merged();
  const auto addIncomplete = [&](std::string reason) {
    config::say("incomplete: " + report.incomplete.emplace_back(std::move(reason)));
  };
  if (ending.signal != 0)
    addIncomplete(fmt::format("the program was ended by signal {} ({})", ending.signal, strsignal(ending.signal)));
  if (!ending.hasStarted) report.incomplete.emplace_back("the program could not be started");
  if (configuration.requireLaunch && report.launches == 0)
    addIncomplete("no kernel was launched, and --require-launch asks for one");
  config::writeReports(configuration, report);
  if (ending.hasStarted) config::sayMeasurements(configuration, report);
  if (!configuration.quiet && ending.hasStarted) sayClosingLines(report);
  return config::exitStatus(configuration, report, ending.status);
}

int run(const Arguments& arguments) {
  const auto [loaded, command] = parseOptions(arguments);
  return supervise(loaded.configuration, command);
}

/// The build runs on the emulator too, which answers its probes for a GPU.
int build(const Arguments& arguments) {
  auto [loaded, command] = parseOptions(arguments);
  loaded.configuration.quiet = true;
  setenv(config::kNvccWrapperVariable, launcherPath().c_str(), 1);
  const char* path = std::getenv("PATH");
  setenv("PATH", fmt::format("{}:{}", path == nullptr ? "" : path, fs::path(findNvcc()).parent_path().string()).c_str(),
         1);
  return supervise(loaded.configuration, command);
}

}  // namespace cudaemu::launcher
