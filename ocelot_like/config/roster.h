#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "ocelot_like/config/terminal.h"

namespace cudaemu::config {

/// How often the launcher and its processes look at the roster.
inline constexpr std::chrono::milliseconds kPulse{250};

/// A small mapped file through which the launcher and the processes that use CUDA under it know of each other. Each
/// holds a lock on one byte of it, which the kernel drops however the process ends.
class Roster {
 public:
  /// For the launcher. Throws Error.
  static std::unique_ptr<Roster> create(const std::string& path);
  /// Null without a launcher, or with no seat left.
  static std::unique_ptr<Roster> join();
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  void publish(uint64_t moreLaunches, bool isBusy, std::string_view activity);
  /// The launcher's cores, over the busy processes and this one.
  unsigned shareOfCores() const;
  bool hasProgressLine() const;
  /// Whether the launcher was killed.
  bool isAbandoned() const;

  Progress progress() const;
  void noteProgressLine();
  /// The processes that are alive.
  std::vector<pid_t> members() const;

 private:
  struct Page;

  Roster(int descriptor, Page* page);
  static std::unique_ptr<Roster> map(int descriptor);
  bool takeSeat(unsigned seat);
  /// -1 if the seat is free.
  pid_t holderOf(unsigned seat) const;

  int descriptor_;
  Page* page_;
  ino_t inode_ = 0;
  unsigned seat_ = 0;  ///< The launcher has the first.
};

}  // namespace cudaemu::config
