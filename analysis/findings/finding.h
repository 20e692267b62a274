#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/measurements.h"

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

/// A device access or a host call that has a part in a finding.
struct FindingSite {
  std::string role;    ///< For programs: "read", "write", "launch", "allocation", "free"...
  std::string action;  ///< For people: "had read", "launched", "freed".
  Stack stack{};
  std::optional<Coordinates> block{};  ///< Only on the device.
  std::optional<Coordinates> thread{};
  std::string instruction{};  ///< PTX, or on the host the API function.

  bool operator==(const FindingSite&) const = default;
};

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

  /// Equal for sightings of one bug, whichever thread, launch or process had them.
  std::string identity() const;
  bool operator==(const Finding&) const = default;
};

/// What one process, or several together, found.
struct Report {
  std::vector<Finding> findings{};
  std::vector<std::string> incomplete{};  ///< Each names what was not run or checked, where, and the remedy.
  uint64_t launches = 0;
  uint64_t checkedLaunches = 0;
  std::map<std::string, uint64_t> leftOut{};  ///< By kernel: the launches that the user chose not to check.
  Measurements measurements{};

  void merge(const Report& other);
  bool fails(Severity least) const;
  /// "findings", "incomplete" or "clean".
  std::string_view verdict(Severity leastThatFails) const;
  bool operator==(const Report&) const = default;
};

}  // namespace cudaemu::analysis
