// `cudaemu run` and `build`: start a program with the library preloaded, and merge the reports of all its processes.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/text.h"
#include "ocelot_like/config/suppressions.h"
#include "ocelot_like/launcher/ending.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/launcher/run_folder.h"
#include "ocelot_like/launcher/system.h"
#include "ocelot_like/launcher/trial.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/run/cache_folder.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"
#include "ocelot_like/run/process_table.h"
#include "ocelot_like/run/shared_report.h"

namespace cudaemu::launcher {
namespace {

namespace fs = std::filesystem;
using analysis::Report;
using Clock = std::chrono::steady_clock;

/// Changes the environment for as long as it lives.
class Environment {
 public:
  Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const auto& [name, value] : before_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* variable, const std::string& value) {
    const char* before = std::getenv(variable);
    before_.emplace(variable, before == nullptr ? std::nullopt : std::optional<std::string>(before));
    setenv(variable, value.c_str(), 1);
  }
  void prepend(const char* variable, const std::string& entry) {
    const char* rest = std::getenv(variable);
    set(variable, rest == nullptr || *rest == 0 ? entry : entry + ':' + rest);
  }

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

/// The loader splits its variables at spaces and colons, and has no quoting.
fs::path loadableLibraryFolder(const RunFolder& folder) {
  const auto isPlain = [](const std::string& path) { return path.find_first_of(" \t\n:;$") == std::string::npos; };
  const fs::path real = libraryFolder();
  if (!fs::exists(real / "libcudaemu.so"))
    throw config::Error(fmt::format("libcudaemu.so is not in {}", real.string()));
  if (isPlain(real)) return real;
  if (!isPlain(folder.path()))
    throw config::Error(
        "the paths of both cudaemu and its run folder hold a space or colon, which the loader cannot take");
  fs::create_directory_symlink(real, folder.path() + "/lib");
  return folder.path() + "/lib";
}

/// A wheel can hold no links, so it lists the names, and each run makes its own.
std::optional<fs::path> makeStandIns(const fs::path& libraries, const RunFolder& folder) {
  std::ifstream names(libraries / "cudaemu/stand-ins.txt");
  if (!names) return std::nullopt;
  const fs::path links = folder.path() + "/stand-ins";
  fs::create_directory(links);
  for (std::string name; names >> name;) fs::create_symlink(libraries / "libcudaemu.so", links / name);
  return links;
}

/// Where pytest's own arguments begin, if the command starts it.
std::optional<size_t> findPytestsArguments(const Arguments& command) {
  const std::string name = fs::path(command[0]).filename();
  if (name == "pytest" || name == "pytest-3" || name == "py.test") return 1;
  if (!name.starts_with("python")) return std::nullopt;
  for (size_t n = 1; n + 1 < command.size() && command[n].starts_with('-') && command[n] != "-c"; ++n) {
    if (command[n] == "-m") return command[n + 1] == "pytest" ? std::optional(n + 2) : std::nullopt;
    if (command[n] == "-X" || command[n] == "-W") ++n;
  }
  return std::nullopt;
}

Arguments withPytestPlugin(Arguments command) {
  if (const std::optional<size_t> at = findPytestsArguments(command))
    command.insert(command.begin() + static_cast<ptrdiff_t>(*at), {"-p", "pytest_cudaemu"});
  return command;
}

Report joined(const Report& earlier, const Report& latest) {
  Report all = earlier;
  all.merge(latest);
  return all;
}

/// While the program runs: shows progress, and keeps the findings so far in the reports, lest the launcher be killed.
class Watch {
 public:
  Watch(const config::Configuration& configuration, const Report& earlier, const RunFolder& folder,
        run::ProcessTable* table)
      : configuration_(configuration),
        earlier_(earlier),
        folder_(folder),
        table_(table),
        line_(configuration, run::ProgressLine::Audience::LogsToo) {}

  void look() {
    if (!configuration_.reportFiles.empty() || line_.isEnabled()) catchUp();
    if (table_ == nullptr) return;
    run::Progress progress = table_->progress();
    progress.findings = findings_;
    line_.show(progress);
    if (line_.isDrawn()) table_->noteProgressLine();
  }
  void end() { line_.erase(); }

 private:
  /// It takes a twentieth of the time at most.
  void catchUp() {
    const auto start = Clock::now();
    if (start < next_) return;
    try {
      Report report = joined(earlier_, folder_.merged());
      report.settle();
      report.incomplete.emplace_back(analysis::kUnfinished);
      findings_ = report.findings.size();
      const size_t entries = findings_ + report.incomplete.size();
      if (std::exchange(entries_, entries) != entries) run::writeReports(configuration_, std::move(report));
    } catch (const std::exception&) {  // Files come and go; the last merge has the say.
    }
    next_ = start + 20 * (Clock::now() - start);
  }

  const config::Configuration& configuration_;
  const Report& earlier_;
  const RunFolder& folder_;
  run::ProcessTable* table_;
  run::ProgressLine line_;
  Clock::time_point next_;
  size_t findings_ = 0;
  size_t entries_ = 1;
};

/// A test driver hides what its children print, and several children may print the same.
void recapitulate(const Report& report) {
  std::string text;
  for (const analysis::Finding& finding : report.findings) text += analysis::toBriefText(finding, {run::wantsColour()});
  for (const std::string& reason : report.incomplete) text += "  incomplete: " + analysis::printable(reason) + '\n';
  if (!text.empty()) run::print("cudaemu: from all processes:\n" + text);
}

}  // namespace

Trial runTrial(const config::Configuration& configuration, const Arguments& command, const Series& series) {
  if (command.empty()) throw config::Error("there is no program to run; see cudaemu --help");
  const Report earlier = series.earlier != nullptr ? *series.earlier : Report{};
  const bool speaks = !series.streams.isSilent;
  run::SharedReport::reset(configuration);
  run::writeReports(configuration, joined(earlier, {.incomplete = {analysis::kUnfinished}}));
  const std::vector<analysis::Suppression> suppressions = config::readSuppressions(configuration);

  const RunFolder folder;
  const fs::path libraries = loadableLibraryFolder(folder);
  const auto table = folder.isNested() ? run::ProcessTable::visit(folder.path())
                                       : run::ProcessTable::create(folder.processTablePath());
  Environment environment;
  environment.set(run::kSettingsVariable, toSettings(configuration));
  environment.set(run::kRunFolderVariable, folder.path());
  if (!folder.isNested()) environment.set(run::kProcessTableVariable, folder.processTablePath());
  environment.set(run::kLibrariesVariable, libraries);
  if (const auto links = makeStandIns(libraries, folder)) environment.set(run::kStandInsVariable, *links);
  // What a program compiles as it runs must keep its PTX too.
  environment.set(run::kNvccWrapperVariable, launcherPath());
  // Without lines, Triton's cubins hold no PTX either.
  if (std::getenv("TRITON_DISABLE_LINE_INFO") != nullptr) environment.set("TRITON_DISABLE_LINE_INFO", "0");
  // CuPy's own build of CUB has PTX only for sm_120. Without it, CuPy compiles its reductions for any device.
  if (std::getenv("CUPY_ACCELERATORS") == nullptr) environment.set("CUPY_ACCELERATORS", "");
  // What CuPy has compiled for a GPU holds no PTX, and what it compiles here names sources in our cache.
  const char* cupysCache = std::getenv("CUPY_CACHE_DIR");
  if (!folder.isNested())
    environment.set("CUPY_CACHE_DIR", cupysCache == nullptr ? run::cacheFolder() / "cupy"
                                                            : std::filesystem::path(cupysCache) / "cudaemu");
  // Nothing outside Python can flush its buffers.
  if (configuration.timeLimit > 0) environment.set("PYTHONUNBUFFERED", "1");
  for (const run::Variable& path : run::searchPaths(libraries)) environment.prepend(path.name, path.value);
  Watch watch(configuration, earlier, folder, folder.isNested() ? nullptr : table.get());
  const Orphans orphans;
  const bool isStatic = loader::ElfFile(findProgram(command[0]).c_str()).isStaticCudaProgram();
  Stopper stopper(configuration, *table);
  const auto meanwhile = [&](const Ending& soFar) {
    stopper.look(soFar);
    watch.look();
  };
  const Ending ending =
      isStatic ? Ending{0, 0} : stopper.amend(spawnAndWait(withPytestPlugin(command), meanwhile, series.streams));
  watch.end();
  std::vector<std::string> troubles = settleEnding(configuration, ending, *table, orphans);
  if (!folder.isIntact()) {
    troubles.push_back(
        fmt::format("{}: the program removed {}, where its findings were kept", analysis::kUnfinished, folder.path()));
  }

  Report report = folder.merged();
  report.leastThatFails = run::leastThatFails(configuration);
  for (const analysis::Suppression& rule : suppressions) report.suppressions[rule];
  const size_t told = report.findings.size();
  report.settle();
  for (analysis::Finding& finding : report.findings) {
    if (series.earlier != nullptr) finding.seed = configuration.seed;
  }
  for (const analysis::Finding& finding : std::span(report.findings).subspan(speaks ? told : report.findings.size()))
    run::print(analysis::toText(finding, {run::wantsColour()}));
  if (speaks && !configuration.quiet && !folder.holdsOnly(ending.process)) recapitulate(report);
  if (isStatic) troubles.push_back(command[0] + " is linked statically, so it was not run; build it without -static");
  if (report.launches == 0 && configuration.requireLaunch) troubles.emplace_back(run::kNoLaunch);
  for (const std::string& reason : troubles) {
    if (std::ranges::count(report.incomplete, reason) != 0 || report.suppress(reason, {})) continue;
    report.incomplete.push_back(reason);
    if (speaks) run::say("incomplete: " + analysis::withShortNames(reason));
  }
  if (!ending.hasStarted)
    report.incomplete.push_back(fmt::format("{}: the program could not be started", analysis::kUnfinished));

  folder.handOver(report);
  const Report all = joined(earlier, report);
  run::writeReports(configuration, all);
  if (!orphans.running().empty()) run::SharedReport::leaveOpen(configuration, folder.path(), all);
  return {std::move(report), ending};
}

int sumUp(const config::Configuration& configuration, const Trial& trial) {
  const auto& [report, ending] = trial;
  run::sayKnown(configuration, report);
  if (ending.hasStarted) run::sayMeasurements(configuration, report);
  if (!configuration.quiet && ending.hasStarted) run::sayClosingLines(report);
  return run::exitStatus(configuration, report, ending.status);
}

int supervise(config::Configuration configuration, const Arguments& command) {
  run::prepareOutputs(configuration);
  configuration.schedules = 1;
  return sumUp(configuration, runTrial(configuration, command));
}

int run(const Arguments& arguments) {
  const auto [loaded, command, given] = parseOptions(arguments);
  if (loaded.configuration.schedules > 1) return exploreSchedules(loaded.configuration, command);
  return supervise(loaded.configuration, command);
}

/// The build runs on the emulator too, which answers its probes for a GPU.
int build(const Arguments& arguments) {
  auto [loaded, command, given] = parseOptions(arguments);
  loaded.configuration.quiet = true;
  const char* path = std::getenv("PATH");
  setenv("PATH", fmt::format("{}:{}", path == nullptr ? "" : path, fs::path(findNvcc()).parent_path().string()).c_str(),
         1);
  return supervise(loaded.configuration, command);
}

}  // namespace cudaemu::launcher
