#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

namespace cudaemu::run {

/// What /proc says of a process.
struct ProcessStatus {
  /// All is zero if there is no such process.
  static ProcessStatus of(pid_t process);

  std::chrono::milliseconds age() const;
  std::vector<pid_t> children() const;
  /// Whether it will do more unprompted: it runs, or waits for a timer or a child, and is more than `sleep`.
  bool goesOnByItself() const;

  pid_t id = 0;
  pid_t parent = 0;
  pid_t group = 0;
  int64_t startTick = 0;  ///< Since the machine started.
  std::string name{};
};

}  // namespace cudaemu::run
