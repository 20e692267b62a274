#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

// What a run counted, beside what it found. All of it adds up over launches, processes and runs.

namespace cudaemu::analysis {

/// Exact counts for some instructions. Each has its name in `kCountNames`, and its meaning in docs/profiler.md.
struct Counts {
  uint64_t instructions = 0;
  uint64_t lanes = 0;
  uint64_t branches = 0;
  uint64_t divergentBranches = 0;
  uint64_t globalRequests = 0;
  uint64_t globalSectors = 0;
  uint64_t sharedRequests = 0;
  uint64_t bankConflicts = 0;
  uint64_t atomics = 0;
  uint64_t barriers = 0;
  std::map<std::string, uint64_t, std::less<>> mix{};  ///< `instructions`, by class.

  /// What lines are ranked by. It is not a time.
  uint64_t cost() const { return instructions + globalSectors + bankConflicts; }
  Counts& operator+=(const Counts& other);
  bool operator==(const Counts&) const = default;
};

inline constexpr std::array<std::pair<const char*, uint64_t Counts::*>, 10> kCountNames{{
    {"instructions", &Counts::instructions},
    {"lanes", &Counts::lanes},
    {"branches", &Counts::branches},
    {"divergentBranches", &Counts::divergentBranches},
    {"globalRequests", &Counts::globalRequests},
    {"globalSectors", &Counts::globalSectors},
    {"sharedRequests", &Counts::sharedRequests},
    {"bankConflicts", &Counts::bankConflicts},
    {"atomics", &Counts::atomics},
    {"barriers", &Counts::barriers},
}};

struct SourceLine {
  std::string file;  ///< Empty without line information, and then the line is the PTX text's.
  uint32_t line = 0;

  auto operator<=>(const SourceLine&) const = default;
};

/// How many warps of a launch a multiprocessor can hold.
struct Occupancy {
  uint64_t threadsPerBlock = 0;
  uint64_t sharedBytes = 0;
  uint64_t residentWarps = 0;
  uint64_t warpLimit = 0;

  auto operator<=>(const Occupancy&) const = default;
};

struct KernelProfile {
  std::string function{};  ///< Its name, without the parameters.
  uint64_t blocks = 0;
  std::map<Occupancy, uint64_t> launches{};
  std::map<SourceLine, Counts> lines{};

  uint64_t launchCount() const;
  Counts total() const;
  bool operator==(const KernelProfile&) const = default;
};

struct KernelTime {
  std::string kernel;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  uint64_t instructions = 0;
  uint64_t emulatorNanoseconds = 0;

  bool operator==(const KernelTime&) const = default;
};

struct TraceSummary {
  std::string format;
  uint64_t launches = 0;
  uint64_t instructions = 0;

  bool operator==(const TraceSummary&) const = default;
};

struct Measurements {
  std::map<std::string, KernelProfile> profile{};  ///< By signature.
  std::vector<KernelTime> kernelTimes{};
  std::map<std::string, TraceSummary> traces{};  ///< By folder.

  void merge(const Measurements& other);
  bool operator==(const Measurements&) const = default;
};

}  // namespace cudaemu::analysis
