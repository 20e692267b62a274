#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace cudaemu::config {

/// A bad option or configuration. The message has the place and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr int kBadUsageStatus = 2;

/// One trace format's key: `true`, or an object of these.
struct TraceSettings {
  bool enabled = false;
  std::string folder;
  std::string kernels;
  int64_t firstLaunch = 1;
  int64_t lastLaunch = 0;
  int64_t maxBlocks = 0;
  int64_t maxInstructions = 0;
  bool lineInfo = false;

  bool operator==(const TraceSettings&) const = default;
};

/// An entry of `trace.plugins`: a path, or an object of these.
struct PluginSettings {
  std::string path;
  std::string arguments;

  bool operator==(const PluginSettings&) const = default;
};

/// Every setting, at its default. `keys.h` gives each its name in `configure.json`.
struct Configuration {
  bool checkMemory = true;
  bool checkInitialization = true;
  bool checkLeaks = false;
  bool detectRaces = true;
  bool ignoreIrrelevantWrites = true;
  bool sharedRaces = true;
  bool globalRaces = true;
  bool streamRaces = true;
  bool hostRaces = true;
  bool checkSynchronisation = true;
  bool checkApi = true;
  bool checkFloats = false;
  std::string checkedKernels;
  int64_t checkedLaunches = 0;
  bool debug = false;
  std::string debugKernelFilter;
  bool debugAlwaysAttach = false;
  bool timeKernels = false;
  std::string kernelTimesFile = "kernel-times.json";
  bool profile = false;
  bool waitForProfilerStart = false;
  TraceSettings macsimTrace;
  TraceSettings macsimNvbitTrace;
  TraceSettings accelSimTrace;
  std::vector<PluginSettings> plugins;

  std::string engine = "auto";
  std::string simd = "auto";
  int64_t workers = 0;
  int64_t seed = 0;
  int64_t schedules = 1;
  std::string device = "auto";
  int64_t deviceCount = 1;
  int64_t memoryMegabytes = 0;
  int64_t multiprocessors = 0;
  double kernelTimeout = 0;
  double timeLimit = 0;
  double hostPatience = 10;

  std::vector<std::string> reportFiles;
  std::string failOn = "error";
  int64_t errorExitCode = 66;
  int64_t incompleteExitCode = 69;
  bool haltOnFirst = false;
  bool requireLaunch = false;
  bool showKnown = false;
  bool quiet = false;
  double progressAfter = 3;
  std::string sourceRoot;
  std::vector<std::string> suppressions;

  bool checksAnything() const {
    return checkMemory || checkInitialization || detectRaces || checkSynchronisation || checkApi || checkFloats;
  }
  bool operator==(const Configuration&) const = default;
};

/// Sets one key from the text of an option: JSON, or a bare string. Throws Error.
void setKey(Configuration& configuration, std::string_view key, std::string_view text);

/// Applies the text of a `configure.json`. `origin` names it in errors. Throws Error.
void applyJson(Configuration& configuration, std::string_view text, const std::string& origin);

std::string toJson(const Configuration& configuration);

/// What a launcher hands to its processes. Unlike JSON, it keeps the bytes of a path that is not UTF-8.
std::string toSettings(const Configuration& configuration);
Configuration fromSettings(std::string_view text, const std::string& origin);

struct Loaded {
  Configuration configuration;
  std::string path{};                ///< Empty if no file was found.
  std::vector<std::string> notes{};  ///< For the user: what was ignored.
};

/// Reads `path` if it is not empty, or else the first file found in the usual places. Throws Error.
Loaded load(std::string path);

}  // namespace cudaemu::config
