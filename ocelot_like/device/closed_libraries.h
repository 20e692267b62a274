#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace cudaemu::device {

/// NVIDIA's libraries that cannot run here. One finds that out once, and then fails each call without a word to us.
class ClosedLibraries {
 public:
  /// Makes the run incomplete, and fails.
  [[noreturn]] void refuse(std::string_view file);
  /// What each call of that library must set. It lasts for ever.
  std::atomic<bool>& callFlagOf(std::string_view file) { return named(file).isCalled; }
  /// Says again of each refused library that it cannot run, if it was called since the last time.
  void repeatRefusals();

 private:
  struct Library {
    std::atomic<bool> isCalled = false;
    std::atomic<bool> isRefused = false;
  };

  Library& named(std::string_view file);

  std::mutex mutex_;
  std::map<std::string, Library> libraries_;
};

}  // namespace cudaemu::device
