#include "ocelot_like/device/ptxas.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

namespace fs = std::filesystem;

std::string variableOr(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

/// Empty if there is none.
fs::path findPtxas() {
  if (const char* named = std::getenv("CUDAEMU_PTXAS")) return named;
  std::istringstream folders(variableOr("PATH", "") + ':' + variableOr("CUDA_HOME", "/usr/local/cuda") + "/bin");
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

std::string runPtxas(std::vector<std::string> command, std::string_view text) {
  const ScratchFolder folder;
  config::writeFile(folder.path / "module.ptx", text);
  command.insert(command.end(), {"module.ptx", "-o", "module.cubin"});
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<char*, 2> environment{const_cast<char*>("CUDAEMU_LEAVE_ALONE=1")};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.path.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;  // It stays so if the program takes the child's status first.
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (error != 0 || WIFSIGNALED(status)) throw config::Error("ptxas did not run to its end");
  return config::readFile(folder.path / "log");
}

fs::path cacheFileFor(const std::vector<std::string>& command, std::string_view text) {
  std::string question = std::to_string(fs::last_write_time(command[0]).time_since_epoch().count());
  for (const std::string& word : command) question += ' ' + word;
  const fs::path cache = variableOr("XDG_CACHE_HOME", (variableOr("HOME", "/nonexistent") + "/.cache").c_str());
  const std::hash<std::string_view> hash;
  return cache / "cudaemu/ptxas" / fmt::format("{:016x}-{:016x}-{}", hash(question), hash(text), text.size());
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
