#pragma once

#include <map>

#include "analysis/traces/format.h"

// `manifest.json`, which says what a trace folder holds and what it lacks. docs/traces.md lists its fields.

namespace cudaemu::analysis::traces {

inline constexpr std::string_view kManifestFile = "manifest.json";
/// A trace that finds its folder taken goes into a subfolder with this name and a number.
inline constexpr std::string_view kRunPrefix = "run-";

struct TracedLaunch {
  LaunchShape shape{};
  std::string kernel{};  ///< Its signature.
  std::string path{};
  Totals totals{};
  std::string cut{};  ///< Why a part is missing: "maxBlocks", "maxInstructions", "formatLimit", "fault" or "cancelled".
};

struct Manifest {
  std::string format{};
  std::vector<std::string> command{};
  std::vector<TracedLaunch> launches{};
  std::map<std::string, uint64_t> skippedLaunches{};  ///< By kernel.
  std::map<std::string, uint64_t> libraryCalls{};     ///< By name: those that left no trace.
  std::string failure{};                              ///< Why tracing stopped.
  bool isFinished = false;                            ///< The program reached its exit.

  /// Throws std::exception if the folder has none that this release can read.
  static Manifest read(const std::string& folder);
};

/// A process's own trace folder. Its manifest and its list of launches are whole after every change, and a change costs
/// the same however many launches came before. Failures throw std::system_error.
class TraceFolder {
 public:
  /// Takes `wanted` if no trace is there, and otherwise a new folder in it.
  TraceFolder(const std::string& wanted, const Format& format, const std::vector<std::string>& command);

  const std::string& path() const { return path_; }
  /// `listed` is its text in the format's list.
  void add(const TracedLaunch& launch, std::string listed);
  /// Writes all that changed. `rest` gives the fields after the launches. No launch below `oldestOpen` can still come.
  void save(const Manifest& rest, uint64_t oldestOpen);
  /// Forgets a launch that could not be saved.
  void drop(uint64_t number) { unsettled_.erase(number); }

 private:
  struct Entry {
    std::string described;
    std::string listed;
    Totals totals;
  };
  /// Where launches that are in their final order end.
  struct Mark {
    uint64_t manifestBytes = 0;
    uint64_t listBytes = 0;
    Totals totals;
  };

  const Format& format_;
  std::string path_;
  Mark settled_;
  std::map<uint64_t, Entry> unsettled_;  ///< Launches end in any order, and are listed in the order they were made.
};

}  // namespace cudaemu::analysis::traces
