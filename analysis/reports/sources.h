#pragma once

#include "analysis/findings/report.h"

// The user's source files, as reports name and quote them.

namespace cudaemu::analysis {

/// How many lines a report quotes on each side of one that it names.
inline constexpr uint32_t kContextLines = 3;

/// The text of its line, trimmed: from `report`, or without one from the file. Empty if it is not there.
std::string sourceLine(const StackFrame& frame, const Report* report = nullptr);

/// Reads what the findings and the profile name into `report.sources`.
void quoteSources(Report& report);

/// The Git checkout that holds the findings: the working folder's, or else the first one's. Otherwise the working
/// folder.
std::string findSourceRoot(const Report& report);

/// From the source root, if the file is under it.
std::string relativePath(const Report& report, const std::string& file);

/// Renames the files under the source root, as if the checkout had been at `root`.
void moveSourceRoot(Report& report, const std::string& root);

/// Where a finding is told to be. For a race it is the first write in the source, whichever side ran first.
StackFrame mainFrame(const Finding& finding);

}  // namespace cudaemu::analysis
