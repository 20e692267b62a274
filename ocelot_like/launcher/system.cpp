#include "ocelot_like/launcher/system.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <sstream>

#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/process_status.h"
#include "ocelot_like/run/process_table.h"

namespace cudaemu::launcher {
namespace {

std::vector<char*> wordsOf(Arguments& command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  return words;
}

std::vector<pid_t> children() { return run::ProcessStatus{.id = getpid()}.children(); }

sigset_t interruptions() {
  sigset_t all;
  sigemptyset(&all);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&all, signal);
  return all;
}

/// Under `nohup`, or in a script's background, the terminal's signals are not meant for the run.
bool asksToEnd(const siginfo_t& sent) {
  const sigset_t all = interruptions();
  struct sigaction action{};
  sigaction(sent.si_signo, nullptr, &action);
  const bool isTerminals = sent.si_signo == SIGHUP || sent.si_code == SI_KERNEL;
  return sigismember(&all, sent.si_signo) == 1 && !(isTerminals && action.sa_handler == SIG_IGN);
}

}  // namespace

std::filesystem::path launcherPath() { return std::filesystem::canonical("/proc/self/exe"); }

std::filesystem::path libraryFolder() { return launcherPath().parent_path().parent_path() / "lib"; }

std::string findProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  for (std::string folder; name.find('/') == std::string::npos && std::getline(folders, folder, ':');) {
    if (std::string file = fmt::format("{}/{}", folder, name); access(file.c_str(), X_OK) == 0) return file;
  }
  return name;
}

std::string findNvcc() {
  if (const char* named = std::getenv(run::kNvccVariable)) return named;
  if (std::string found = findProgram("nvcc"); found != "nvcc") return found;
  const bool isInBuildFolder = exists(libraryFolder().parent_path() / "cmake_install.cmake");
  return isInBuildFolder ? CUDAEMU_NVCC : "/usr/local/cuda/bin/nvcc";
}

Ending spawnAndWait(Arguments command, const std::function<void(const Ending&)>& meanwhile, Streams streams) {
  sigset_t awaited = interruptions();
  for (const int signal : {SIGCHLD, SIGUSR1, SIGUSR2}) sigaddset(&awaited, signal);
  sigaddset(&awaited, SIGPIPE);  // The reader of stderr may go, and the reports must still be written.
  std::signal(SIGCHLD, SIG_DFL);
  // They stay blocked from one run to the next, but each program starts as the launcher did.
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, &awaited, &blocked);
  static const sigset_t kFirstMask = blocked;

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawnattr_setsigmask(&attributes, &kFirstMask);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.input != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, streams.input, STDIN_FILENO);
  if (streams.isSilent) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  }
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0].c_str(), &actions, &attributes, wordsOf(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    const bool isHere =
        error == ENOENT && command[0].find('/') == std::string::npos && access(command[0].c_str(), F_OK) == 0;
    run::say(
        fmt::format("cannot run {}: {}{}", command[0], std::strerror(error), isHere ? "; try ./" + command[0] : ""));
    return {error == ENOENT ? 127 : 126, 0, false};
  }

  int status = 0;
  Ending ending{0, 0, true, child};
  auto due = std::chrono::steady_clock::now() + run::kPollInterval;
  for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) != child && ended >= 0;) {
    if (ended != 0) continue;  // An orphan.
    const timespec patience{0, std::chrono::nanoseconds(run::kPollInterval).count()};
    siginfo_t sent;
    const int signal = sigtimedwait(&awaited, &sent, &patience);
    if (const auto now = std::chrono::steady_clock::now(); now >= due && meanwhile) {
      due = now + run::kPollInterval;
      meanwhile(ending);
    }
    if (signal < 0 || signal == SIGCHLD || signal == SIGPIPE) continue;
    if (asksToEnd(sent)) ending.interruption = signal;
    if (asksToEnd(sent) && signal == SIGINT) ++ending.interrupts;
    if (sent.si_code != SI_KERNEL) kill(child, signal);  // The terminal's signals reach the program by themselves.
  }
  ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  ending.status = ending.signal != 0 ? 128 + ending.signal : WEXITSTATUS(status);
  return ending;
}

int takeInterruption() {
  const sigset_t all = interruptions();
  const timespec noWait{};
  for (siginfo_t sent; sigtimedwait(&all, &sent, &noWait) > 0;) {
    if (asksToEnd(sent)) return sent.si_signo;
  }
  return 0;
}

Orphans::Orphans() : strangers_(children()) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<pid_t> Orphans::running() const {
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
  std::vector<pid_t> all = children();
  std::erase_if(all, [&](pid_t each) { return std::ranges::count(strangers_, each) != 0; });
  return all;
}

std::string outputOf(Arguments command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0].c_str(), &actions, nullptr, wordsOf(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), static_cast<size_t>(size));
  close(ends[0]);
  if (error == 0) waitpid(child, nullptr, 0);
  return output;
}

void execute(Arguments command) {
  execvp(command[0].c_str(), wordsOf(command).data());
  throw config::Error(fmt::format("cannot run {}: {}", command[0], std::strerror(errno)));
}

}  // namespace cudaemu::launcher
