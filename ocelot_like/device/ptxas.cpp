#include "ocelot_like/device/ptxas.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/run/cache_folder.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::device {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kLongestRun{10};

std::string variableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

/// Empty if there is none.
fs::path findPtxas() {
  if (const char* named = std::getenv("CUDAEMU_PTXAS")) return named;
  std::error_code ignored;
  const std::string besideNvcc = fs::canonical(variableOr(run::kNvccVariable, ""), ignored).parent_path();
  std::istringstream folders(
      fmt::format("{}:{}:{}/bin:/usr/local/cuda/bin", besideNvcc, variableOr("PATH", ""), variableOr("CUDA_HOME", "")));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/') && access((folder + "/ptxas").c_str(), X_OK) == 0) return folder + "/ptxas";
  }
  return {};
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = fs::temp_directory_path() / "cudaemu-ptxas-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw config::Error("there is no folder for ptxas");
    path = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
};

/// The program's own, as ptxas may be a script that needs it, but for what would make ptxas a part of the run.
std::vector<char*> environmentForPtxas() {
  std::vector<char*> entries{const_cast<char*>("CUDAEMU_LEAVE_ALONE=1")};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) entries.push_back(*entry);
  }
  entries.push_back(nullptr);
  return entries;
}

/// Ends the child if it takes too long. Nothing if the program takes its status first.
std::optional<int> statusOf(pid_t child) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestRun;
  int status = 0;
  pid_t ended = 0;
  while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
    if (std::chrono::steady_clock::now() > deadline) kill(child, SIGKILL);
    poll(nullptr, 0, 1);
  }
  return ended == child ? std::optional(status) : std::nullopt;
}

/// Whether ptxas failed for what is in the module, and not for its options or its own state.
bool blamesModule(std::string_view log) {
  const auto says = [&](const char* words) { return log.find(words) != std::string_view::npos; };
  return says("; error") || says("; fatal") || says("32-Bit ABI");
}

/// Throws unless it gives a verdict.
std::string runPtxas(std::vector<std::string> command, std::string_view text) {
  const ScratchFolder folder;
  config::writeFile(folder.path / "module.ptx", text);
  command.insert(command.end(), {folder.path / "module.ptx", "-o", folder.path / "module.cubin"});
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::vector<char*> environment = environmentForPtxas();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const fs::path logFile = folder.path / "log";
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, logFile.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw config::Error("ptxas did not start");
  const std::optional<int> status = statusOf(child);
  if (status && WIFSIGNALED(*status)) throw config::Error("ptxas did not run to its end");
  std::string log = config::readFile(logFile);
  const bool hasSucceeded = status ? *status == 0 : fs::exists(folder.path / "module.cubin");
  if (!hasSucceeded && !blamesModule(log)) throw config::Error("ptxas gave no verdict");
  return log;
}

fs::path cacheFileFor(const std::vector<std::string>& command, std::string_view text) {
  std::string question = std::to_string(fs::last_write_time(command[0]).time_since_epoch().count());
  for (const std::string& word : command) question += ' ' + word;
  const std::hash<std::string_view> hash;
  return run::cacheFolder() / "ptxas" / fmt::format("{:016x}-{:016x}-{}", hash(question), hash(text), text.size());
}

}  // namespace

std::optional<std::string> askPtxas(std::string_view text, std::vector<std::string> options) {
  const fs::path program = findPtxas();
  if (program.empty()) return std::nullopt;
  std::optional<std::string> answer;
  try {
    // Hopper's `a` target takes all the PTX that the device can load.
    const unsigned architecture = gpu().architecture();
    options.insert(options.begin(),
                   {fs::absolute(program), fmt::format("-arch=sm_{}{}", architecture, architecture >= 90 ? "a" : "")});
    const fs::path kept = cacheFileFor(options, text);
    if (std::error_code ignored; fs::exists(kept, ignored)) return config::readFile(kept);
    answer = runPtxas(std::move(options), text);
    fs::create_directories(kept.parent_path());
    config::writeFile(kept, *answer);
  } catch (const std::runtime_error&) {  // We do without ptxas, or without the cache.
  }
  return answer;
}

}  // namespace cudaemu::device
