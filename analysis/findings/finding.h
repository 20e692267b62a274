#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace cudaemu::analysis {

enum class Severity : uint8_t { Warning, Error };

struct StackFrame {
  std::string function{};
  std::string file{};  ///< Empty without line information.
  uint32_t line = 0;

  bool operator==(const StackFrame&) const = default;
};

using Stack = std::vector<StackFrame>;  ///< Innermost first, inlined frames included.
using Coordinates = std::array<uint32_t, 3>;

/// A variable or an allocation.
struct MemoryObject {
  std::string name{};  ///< "the __shared__ variable tile", "a 4096-byte cudaMalloc allocation"
  uint64_t size = 0;

  bool operator==(const MemoryObject&) const = default;
};

struct TouchedBytes {
  int64_t offset = 0;  ///< From the start of `Finding::memory`, which it may miss.
  uint64_t size = 0;
  std::optional<Coordinates> thread{};

  bool operator==(const TouchedBytes&) const = default;
};

/// A device access or a host call that has a part in a finding.
struct FindingSite {
  std::string role;    ///< For programs: "read", "write", "launch", "allocation", "free"...
  std::string action;  ///< For people: "had read", "launched", "freed".
  Stack stack{};
  std::optional<Coordinates> block{};  ///< Only on the device.
  std::optional<Coordinates> thread{};
  std::string instruction{};  ///< PTX, or on the host the API function.
  /// Its own bytes, and then those of some neighbouring lanes.
  std::vector<TouchedBytes> touched{};

  bool operator==(const FindingSite&) const = default;
};

/// A process, and the test that it was running. It has no process id, so that a run repeats exactly.
struct Producer {
  std::string test{};
  std::string command{};
  std::string host{};
  std::optional<uint32_t> rank{};  ///< Under MPI or Slurm.

  auto operator<=>(const Producer&) const = default;
};

inline constexpr size_t kMostProducers = 1000;
inline constexpr size_t kMostVariants = 1000;

/// How far apart two racing threads of a launch are. What orders the farther ones orders the nearer ones too, so those
/// are the stronger evidence.
enum class Distance : uint8_t { None, Lanes, Warps, Blocks };

/// One bug. Text, JSON and every other report are views of this.
struct Finding {
  std::string kind;  ///< "shared-race", "out-of-bounds"...
  Severity severity = Severity::Error;
  std::string message{};  ///< Suppressions match it, so its words stay the same from release to release.
  std::string kernel{};   ///< Its signature; empty for a bug on the host.
  std::vector<FindingSite> sites{};
  std::vector<std::string> notes{};
  std::string hint{};
  uint64_t count = 1;
  std::optional<MemoryObject> memory{};
  std::set<Producer> seenBy{};
  /// Why it is a library's own doing, in a correct program. Such a *known* finding fails nothing.
  std::string knownReason{};
  std::optional<int64_t> seed{};  ///< Of the first schedule that showed it, if several were tried.
  std::string cause{};            ///< If it says more than `message`, it is the headline.
  Distance distance = Distance::None;
  /// The other template instances and callers that reach the same faulty lines. `count` and `seenBy` include theirs.
  std::vector<Finding> variants{};

  /// Equal for sightings in one kernel through the same calls, whichever thread, launch or process had them.
  std::string identity() const;
  /// Equal for all the variants of one bug.
  std::string faultyLines() const;
  /// Takes in another with the same faulty lines. The variant with the strongest evidence leads.
  void addSightings(const Finding& same);
  bool isRace() const { return kind.ends_with("-race"); }
  /// Whether a larger launch could show it to need a wider barrier.
  bool mayWiden() const {
    return distance == Distance::Lanes || (distance == Distance::Warps && kind == "global-race");
  }
  bool isKnown() const { return !knownReason.empty(); }
  bool operator==(const Finding&) const = default;
};

/// Each variant as a finding of its own.
std::vector<Finding> separated(std::vector<Finding> findings);

/// Sixteen hexadecimal digits. They are in stored reports, so they never change for a text.
std::string digest(std::string_view text);

}  // namespace cudaemu::analysis
