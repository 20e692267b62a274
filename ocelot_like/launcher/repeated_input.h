#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>

namespace cudaemu::launcher {

/// Gives each of several runs the launcher's whole standard input. A terminal is simply shared.
class RepeatedInput {
 public:
  RepeatedInput();
  RepeatedInput(const RepeatedInput&) = delete;
  RepeatedInput& operator=(const RepeatedInput&) = delete;
  ~RepeatedInput() { close(); }

  /// The descriptor for the next run. Throws config::Error.
  int open();

 private:
  void close();
  void feed();

  const off_t start_;  ///< Negative unless it is a file.
  std::string text_;   ///< What has been read so far.
  std::array<int, 2> pipe_{-1, -1};
  std::atomic<bool> stops_ = false;
  std::thread feeder_;
};

}  // namespace cudaemu::launcher
