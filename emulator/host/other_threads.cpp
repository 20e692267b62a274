#include "emulator/host/other_threads.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>

namespace cudaemu::emulator {
namespace {

bool isDeviceThreadName(std::string_view name) {
  return name == kWorkerThread || name == kCompilerThread || name == kPeriodicThread;
}

/// The first word of each field.
std::map<std::string, std::string> statusIn(const std::filesystem::path& folder) {
  std::map<std::string, std::string> fields;
  std::ifstream file(folder / "status");
  for (std::string name, value; file >> name && std::getline(file, value);) {
    value.erase(0, value.find_first_not_of(" \t"));
    fields[name] = value.substr(0, value.find(' '));
  }
  return fields;
}

bool isInSleep(const std::filesystem::path& task) {
  std::ifstream file(task / "syscall");
  long number = -1;
  std::string first;
  file >> number >> first;
  const bool watchesNoFile = (number == SYS_select || number == SYS_pselect6) && first == "0x0";
  return number == SYS_clock_nanosleep || number == SYS_nanosleep || watchesNoFile;
}

}  // namespace

std::vector<OtherThread> otherThreads() {
  // The folder's links count the threads, which saves a look at each while nothing has changed.
  static constinit std::atomic<uint64_t> whenAlone = 0;
  struct stat folder{};
  if (stat("/proc/self/task", &folder) != 0) return {{0, OtherThread::State::Waiting, 0}};
  const uint64_t situation = folder.st_nlink << 32 | static_cast<uint32_t>(thisThread());
  if (situation == whenAlone) return {};
  std::vector<OtherThread> others;
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    const ThreadId id = std::atoi(task.path().filename().c_str());
    if (id == thisThread()) continue;
    auto status = statusIn(task.path());
    if (status.empty() || isDeviceThreadName(status["Name:"]) || status["Name:"] == kHostFunctionThread) continue;
    using enum OtherThread::State;
    const bool runs = status["State:"] == "R" || status["State:"] == "D";
    const OtherThread::State state = runs ? Running : isInSleep(task.path()) ? Sleeping : Waiting;
    others.push_back({id, state, std::strtoull(status["voluntary_ctxt_switches:"].c_str(), nullptr, 10)});
  }
  whenAlone = others.empty() ? situation : 0;
  return others;
}

bool isProgramsOnlyThread() {
  // One of ours that has only just started has no name yet.
  static constinit std::atomic<int> secondLooks = 20;
  for (std::vector<OtherThread> others; !(others = otherThreads()).empty(); usleep(1000)) {
    const auto runs = [](const OtherThread& thread) { return thread.state == OtherThread::State::Running; };
    if (!std::ranges::all_of(others, runs) || secondLooks <= 0 || --secondLooks < 0) return false;
  }
  return !isDeviceThread();
}

bool isDeviceThread() {
  thread_local const bool isOurs = [] {
    std::array<char, 16> name{};
    prctl(PR_GET_NAME, name.data());
    return isDeviceThreadName(name.data());
  }();
  return isOurs;
}

bool isTraced() { return std::atoi(statusIn("/proc/self")["TracerPid:"].c_str()) != 0; }

}  // namespace cudaemu::emulator
