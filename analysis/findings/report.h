#pragma once

#include "analysis/findings/finding.h"
#include "analysis/findings/measurements.h"
#include "analysis/findings/suppression.h"

namespace cudaemu::analysis {

/// The most different findings that a process keeps, and the most reasons for incompleteness.
inline constexpr size_t kMostFindings = 1000;

/// Stands in a report until the run ends, so that what a crash leaves never looks like a pass. No suppression accepts
/// a reason that starts so.
inline constexpr const char* kUnfinished = "the run did not finish";

/// What one suppression hid.
struct Hidden {
  std::set<std::string> digests{};  ///< One for each finding or reason, so that processes can be merged.
  uint64_t count = 0;               ///< Their sightings.

  bool operator==(const Hidden&) const = default;
};

using Excerpt = std::map<uint32_t, std::string>;  ///< Some lines of a file, by number.

/// What one process, or several together, found.
struct Report {
  std::vector<Finding> findings{};
  std::vector<Finding> known{};           ///< One for each reason and kernel.
  bool showsKnown = false;                ///< Otherwise only JSON holds them, and the other views count them.
  std::vector<std::string> incomplete{};  ///< Each names what was not run or checked, where, and the remedy.
  uint64_t launches = 0;
  uint64_t checkedLaunches = 0;
  uint64_t operators = 0;                     ///< Of PyTorch's own, which ran with its CPU kernels.
  std::map<std::string, uint64_t> leftOut{};  ///< By kernel: the launches that the user chose not to check.
  Measurements measurements{};
  Severity leastThatFails = Severity::Error;
  /// Not yet told: sighted by a launch that has not ended, or held for stronger evidence. They count if the process
  /// dies.
  std::vector<Finding> provisional{};
  std::map<Suppression, Hidden> suppressions{};  ///< All that are in force.
  std::string sourceRoot{};
  std::map<std::string, Excerpt> sources{};  ///< By file: what the views quote, so that they need no checkout.

  void merge(const Report& other);
  /// The findings, and then the known ones if they are shown.
  std::vector<Finding> shown() const;
  /// Counts the provisional findings among the others.
  void settle();

  bool hides(const Finding& finding) const;
  /// Whether a suppression hides it. Each that does gets the credit.
  bool suppress(const Finding& finding);
  bool suppress(const std::string& incompleteness, std::string_view test);
  /// Puts more suppressions in force, and drops what they hide.
  void apply(const std::vector<Suppression>& rules);
  /// How many different findings and reasons were hidden.
  size_t suppressedCount() const;

  bool fails(const Finding& finding) const { return !finding.isKnown() && finding.severity >= leastThatFails; }
  bool fails() const;
  /// "findings", "incomplete" or "clean".
  std::string_view verdict() const;
  bool operator==(const Report&) const = default;
};

}  // namespace cudaemu::analysis
