#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "ocelot_like/config/terminal.h"

namespace cudaemu::config {

/// How often the launcher and its processes look at the roster.
inline constexpr std::chrono::milliseconds kPulse{250};

/// A small mapped file through which the launcher and the processes that use CUDA under it know of each other. Each
/// holds a lock on one byte of it, which the kernel drops however the process ends. What it last wrote in its seat
/// tells the launcher whether that ending lost anything.
class Roster {
 public:
  enum class Standing : uint8_t {
    Working,
    Failing,    ///< It could not start, or its report is not saved.
    Concluded,  ///< Its report is final, whatever still runs.
  };

  /// For the launcher. Throws Error.
  static std::unique_ptr<Roster> create(const std::string& path);
  /// For a launcher within another, which sees only the processes of its own run folder. Throws Error.
  static std::unique_ptr<Roster> visit(const std::string& runFolder);
  /// This process's, which the first call joins. Null without a launcher, or with no seat left.
  static Roster* own() noexcept;
  /// Does nothing without a launcher.
  static void declare(Standing standing) noexcept;
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  void publish(uint64_t moreLaunches, bool isBusy, std::string_view activity);
  void countOpenLaunches(int change);
  /// The launcher's cores, over the busy processes and this one.
  unsigned shareOfCores() const;
  bool hasProgressLine() const;
  /// Whether the launcher was killed.
  bool isAbandoned() const;

  Progress progress() const;
  void noteProgressLine();
  /// The processes that are alive.
  std::vector<pid_t> members() const;
  /// A reason for incompleteness for each process whose report lacks something.
  std::vector<std::string> losses() const;

 private:
  struct Page;

  Roster(int descriptor, Page* page);
  static std::unique_ptr<Roster> map(int descriptor);
  static std::unique_ptr<Roster> join();
  bool takeSeat(unsigned seat);
  bool concernsThisRun(unsigned seat) const;
  /// -1 if the seat is free.
  pid_t holderOf(unsigned seat) const;

  int descriptor_;
  Page* page_;
  ino_t inode_ = 0;
  unsigned seat_ = 0;  ///< The launcher has the first.
  size_t innerRun_ = 0;
};

}  // namespace cudaemu::config
