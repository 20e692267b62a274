#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "ocelot_like/run/terminal.h"

namespace cudaemu::run {

/// How often the launcher and its processes look at the process table.
inline constexpr std::chrono::milliseconds kPollInterval{250};

/// A small mapped file through which the launcher and the processes that use CUDA under it know of each other. Each
/// holds a lock on one byte of it, which the kernel drops however the process ends. What it last wrote in its slot
/// tells the launcher whether that ending lost anything.
class ProcessTable {
 public:
  enum class ReportState : uint8_t {
    Working,
    Failing,    ///< It could not start, or its report is not saved.
    Concluded,  ///< Its report is final, whatever still runs.
  };

  /// What the launcher asks of a process. Each includes the first.
  enum class Request : uint8_t {
    None,
    Account,    ///< Say where the time went.
    Interrupt,  ///< End as on a SIGINT that the program does not handle.
    TimeUp,
  };

  /// For the launcher. Throws Error.
  static std::unique_ptr<ProcessTable> create(const std::string& path);
  /// For a launcher within another, which sees only the processes of its own run folder. Throws Error.
  static std::unique_ptr<ProcessTable> visit(const std::string& runFolder);
  /// This process's, which the first call joins. Null without a launcher, or with no slot left.
  static ProcessTable* own() noexcept;
  /// Does nothing without a launcher.
  static void declare(ReportState reportState) noexcept;
  ProcessTable(const ProcessTable&) = delete;
  ProcessTable& operator=(const ProcessTable&) = delete;
  ~ProcessTable();

  void publish(uint64_t moreLaunches, bool isBusy, std::string_view activity);
  void countOpenLaunches(int change);
  /// The launcher's cores, over the busy processes and this one.
  unsigned shareOfCores() const;
  bool hasProgressLine() const;
  /// Whether the launcher was killed.
  bool isAbandoned() const;
  Request request() const;

  /// Of all the processes of this run.
  void ask(Request request) const;
  Progress progress() const;
  void noteProgressLine();
  /// The processes that are alive.
  std::vector<pid_t> members() const;
  /// A reason for incompleteness for each process whose report lacks something.
  std::vector<std::string> losses() const;

 private:
  struct Page;

  ProcessTable(int descriptor, Page* page);
  static std::unique_ptr<ProcessTable> map(int descriptor);
  static std::unique_ptr<ProcessTable> join();
  bool takeSlot(unsigned slot);
  bool concernsThisRun(unsigned slot) const;
  /// -1 if the slot is free.
  pid_t holderOf(unsigned slot) const;

  int descriptor_;
  Page* page_;
  ino_t inode_ = 0;
  unsigned slot_ = 0;  ///< The launcher has the first.
  size_t innerRun_ = 0;
};

}  // namespace cudaemu::run
