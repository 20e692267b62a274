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

/// One bug. Text, JSON and every other report are views of this.
struct Finding {
  std::string kind;  ///< "shared-race", "out-of-bounds"...
  Severity severity = Severity::Error;
  std::string message{};  ///< The headline.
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

  /// Equal for sightings of one bug, whichever thread, launch or process had them.
  std::string identity() const;
  /// Adds the count and the producers of another with its identity.
  void addSightings(const Finding& same);
  bool isRace() const { return kind.ends_with("-race"); }
  bool isKnown() const { return !knownReason.empty(); }
  bool operator==(const Finding&) const = default;
};

/// Sixteen hexadecimal digits. They are in stored reports, so they never change for a text.
std::string digest(std::string_view text);

}  // namespace cudaemu::analysis
