#include "emulator/host/threads.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>

namespace cudaemu::emulator {

ThreadId thisThread() {
  thread_local const ThreadId self = static_cast<ThreadId>(syscall(SYS_gettid));
  return self;
}

bool isThreadAlive(ThreadId thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }

static constinit std::atomic<nlink_t> ownThreads = 0;

void beginOwnThread(const char* name) {
  // A `thread_local` with a destructor would wait for the loader's lock, whose holder may be waiting for this thread.
  static const pthread_key_t ending = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* /*value*/) { --ownThreads; });
    return key;
  }();
  if (pthread_setspecific(ending, &ownThreads) == 0) ++ownThreads;
  pthread_setname_np(pthread_self(), name);
}

/// A folder has a link for each folder in it, and two more. One of ours that starts meanwhile must not count twice.
bool hasOneProgramThread() {
  const nlink_t before = ownThreads;
  struct stat tasks{};
  return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3 + std::min<nlink_t>(before, ownThreads);
}

size_t countActiveThreads() {
  std::error_code error;
  size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name != kCompilerThread && name != kPeriodicThread) ++count;
  }
  return error ? SIZE_MAX : count;
}

std::vector<ThreadId> programThreads() {
  std::error_code error;
  std::vector<ThreadId> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name != kCompilerThread && name != kPeriodicThread && name != kWorkerThread && name != kHostFunctionThread)
      threads.push_back(std::stoi(task.path().filename()));
  }
  return threads;
}

int64_t cpuNanosecondsOf(ThreadId thread) {
  // How Linux numbers a thread's clock. pthread_getcpuclockid does the same, but needs a handle.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  timespec used{};
  clock_gettime(clock, &used);
  return used.tv_sec * 1'000'000'000 + used.tv_nsec;
}

}  // namespace cudaemu::emulator
