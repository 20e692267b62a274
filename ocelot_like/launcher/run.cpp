// `cudaemu run` and `build`: start a program with the library preloaded, and merge the reports of all its processes.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <span>
#include <thread>
#include <utility>

#include "analysis/findings/text.h"
#include "analysis/reports/text.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/outputs.h"
#include "ocelot_like/config/roster.h"
#include "ocelot_like/config/suppressions.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/launcher/run_folder.h"
#include "ocelot_like/launcher/system.h"
#include "ocelot_like/model/elf_file.h"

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
    throw config::Error("the paths of both cudaemu and $TMPDIR hold a space or colon, which the loader cannot take");
  fs::create_directory_symlink(real, folder.path() + "/lib");
  return folder.path() + "/lib";
}

Arguments withPytestPlugin(Arguments command) {
  const std::string name = fs::path(command[0]).filename();
  const bool isModule =
      name.starts_with("python") && command.size() > 2 && command[1] == "-m" && command[2] == "pytest";
  if (isModule || name == "pytest" || name == "pytest-3" || name == "py.test")
    command.insert(command.begin() + (isModule ? 3 : 1), {"-p", "pytest_cudaemu"});
  return command;
}

/// While the program runs: shows progress, and keeps the findings so far in the reports, lest the launcher be killed.
class Watch {
 public:
  Watch(const config::Configuration& configuration, const RunFolder& folder, config::Roster* roster)
      : configuration_(configuration),
        folder_(folder),
        roster_(roster),
        line_(configuration, config::ProgressLine::Audience::LogsToo) {}

  void look() {
    if (!configuration_.reportFiles.empty() || line_.isEnabled()) catchUp();
    if (roster_ == nullptr) return;
    config::Progress progress = roster_->progress();
    progress.findings = findings_;
    line_.show(progress);
    if (line_.isDrawn()) roster_->noteProgressLine();
  }
  void end() { line_.erase(); }

 private:
  /// It takes a twentieth of the time at most.
  void catchUp() {
    const auto start = Clock::now();
    if (start < next_) return;
    try {
      Report report = folder_.merged();
      report.settle();
      report.incomplete.emplace_back(analysis::kUnfinished);
      findings_ = report.findings.size();
      const size_t entries = findings_ + report.incomplete.size();
      if (std::exchange(entries_, entries) != entries) config::writeReports(configuration_, std::move(report));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): files come and go; the last merge has the say.
    }
    next_ = start + 20 * (Clock::now() - start);
  }

  const config::Configuration& configuration_;
  const RunFolder& folder_;
  config::Roster* roster_;
  config::ProgressLine line_;
  Clock::time_point next_;
  size_t findings_ = 0;
  size_t entries_ = 1;
};

void await(std::chrono::milliseconds patience, const std::function<bool()>& condition) {
  for (const auto end = Clock::now() + patience; !condition() && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

/// Why the ways in which the processes ended leave the run incomplete. After a signal, it also ends those that still
/// run kernels.
std::vector<std::string> settleEnding(const config::Configuration& configuration, const Ending& ending,
                                      const config::Roster* roster, const Orphans& orphans) {
  using namespace std::chrono_literals;
  const auto members = [&] { return roster == nullptr ? std::vector<pid_t>{} : roster->members(); };
  // At the debugger's prompt, an interrupt only stops the kernel.
  const int interruption = ending.status == 0 || configuration.debug ? 0 : ending.interruption;
  if (const int signal = ending.signal != 0 ? ending.signal : interruption) {
    await(2 * config::kPulse, [&] { return members().empty(); });
    for (const pid_t process : members()) kill(process, SIGKILL);
    await(2s, [&] { return members().empty(); });
    return {fmt::format("{}: the program was {} by signal {} ({})", analysis::kUnfinished,
                        ending.signal != 0 ? "ended" : "interrupted", signal, strsignal(signal))};
  }
  // What was just started in the background has yet to make its first call.
  await(2s, [&] { return orphans.count() == 0 && members().empty(); });
  const size_t left = members().size();
  if (const size_t others = orphans.count(); left == 0 && others != 0 && !configuration.quiet) {
    config::say(fmt::format("note: the program left {} running, whose later findings this run will not have",
                            analysis::counted(others, "process", "processes")));
  }
  if (roster == nullptr) return {};
  // The debugger says so itself when it ends a launch.
  std::vector<std::string> reasons = configuration.debug ? std::vector<std::string>{} : roster->losses();
  if (left != 0) {
    reasons.push_back(
        fmt::format("the program ended before {} that it started, whose later findings are lost; wait for them",
                    analysis::counted(left, "CUDA process", "CUDA processes")));
  }
  return reasons;
}

/// Nothing can be preloaded into one, and it would crash as NVIDIA's runtime opened our driver.
bool isStaticCudaProgram(const std::string& path) {
  const model::ElfFile file(path.c_str());
  return file.isValid() && file.sections(".interp").empty() && !file.sections(".nv_fatbin").empty();
}

/// A test driver hides what its children print, and several children may print the same.
void recapitulate(const Report& report) {
  std::string text;
  for (const analysis::Finding& finding : report.findings)
    text += analysis::toBriefText(finding, {config::wantsColour()});
  for (const std::string& reason : report.incomplete) text += "  incomplete: " + analysis::printable(reason) + '\n';
  if (!text.empty()) config::print("cudaemu: from all processes:\n" + text);
}

}  // namespace

int supervise(config::Configuration configuration, const Arguments& command) {
  if (command.empty()) throw config::Error("there is no program to run; see cudaemu --help");
  config::prepareOutputs(configuration);
  config::writeReports(configuration, {.incomplete = {analysis::kUnfinished}});
  const std::vector<analysis::Suppression> suppressions = config::readSuppressions(configuration);

  const RunFolder folder;
  const fs::path libraries = loadableLibraryFolder(folder);
  const auto roster = folder.isNested() ? nullptr : config::Roster::create(folder.path() + "/roster");
  Environment environment;
  environment.set(config::kSettingsVariable, toSettings(configuration));
  environment.set(config::kRunFolderVariable, folder.path());
  if (roster) environment.set(config::kRosterVariable, folder.path() + "/roster");
  environment.prepend("LD_PRELOAD", libraries / "libcudaemu.so");
  environment.prepend("LD_LIBRARY_PATH", libraries / "cudaemu");
  environment.prepend("PYTHONPATH", libraries / "cudaemu/python");
  environment.prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  Watch watch(configuration, folder, roster.get());
  const Orphans orphans;
  const bool isStatic = isStaticCudaProgram(command[0]);
  const Ending ending = isStatic ? Ending{0, 0} : spawnAndWait(withPytestPlugin(command), [&] { watch.look(); });
  watch.end();
  std::vector<std::string> troubles = settleEnding(configuration, ending, roster.get(), orphans);

  Report report = folder.merged();
  report.leastThatFails = config::leastThatFails(configuration);
  for (const analysis::Suppression& rule : suppressions) report.suppressions[rule];
  const size_t told = report.findings.size();
  report.settle();
  for (const analysis::Finding& finding : std::span(report.findings).subspan(told))
    config::print(analysis::toText(finding, {config::wantsColour()}));
  if (!configuration.quiet && !folder.holdsOnly(ending.process)) recapitulate(report);
  if (isStatic) troubles.push_back(command[0] + " is linked statically, so it was not run; build it without -static");
  if (report.launches == 0 && configuration.requireLaunch) troubles.emplace_back(config::kNoLaunch);
  for (const std::string& reason : troubles) {
    if (std::ranges::count(report.incomplete, reason) == 0 && !report.suppress(reason, {}))
      config::say("incomplete: " + report.incomplete.emplace_back(reason));
  }
  if (!ending.hasStarted)
    report.incomplete.push_back(fmt::format("{}: the program could not be started", analysis::kUnfinished));

  folder.handOver(report);
  config::writeReports(configuration, report);
  if (ending.hasStarted) config::sayMeasurements(configuration, report);
  if (!configuration.quiet && ending.hasStarted) config::sayClosingLines(report);
  return config::exitStatus(configuration, report, ending.status);
}

int run(const Arguments& arguments) {
  const auto [loaded, command, given] = parseOptions(arguments);
  return supervise(loaded.configuration, command);
}

/// The build runs on the emulator too, which answers its probes for a GPU.
int build(const Arguments& arguments) {
  auto [loaded, command, given] = parseOptions(arguments);
  loaded.configuration.quiet = true;
  setenv(config::kNvccWrapperVariable, launcherPath().c_str(), 1);
  const char* path = std::getenv("PATH");
  setenv("PATH", fmt::format("{}:{}", path == nullptr ? "" : path, fs::path(findNvcc()).parent_path().string()).c_str(),
         1);
  return supervise(loaded.configuration, command);
}

}  // namespace cudaemu::launcher
