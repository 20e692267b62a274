#include "emulator/host/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>

namespace cudaemu::emulator {

ThreadId thisThread() {
  thread_local const ThreadId self = gettid();
  return self;
}

bool isThreadAlive(ThreadId thread) { return tgkill(getpid(), thread, 0) == 0; }

void nameThisThread(const char* name) { pthread_setname_np(pthread_self(), name); }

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

}  // namespace cudaemu::emulator
