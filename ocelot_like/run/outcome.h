#pragma once

#include "analysis/findings/report.h"
#include "ocelot_like/config/configuration.h"

// What the launcher and the processes under it agree on.

namespace cudaemu::run {

inline constexpr const char* kNoLaunch = "no kernel was launched, and --require-launch asks for one";

/// A name for this process's report in a launcher's folder.
std::string newRunFile(std::string_view folder);

/// "cudaemu: `text`", made printable, with its newline.
std::string lineOf(std::string_view text);
/// One line of ours on stderr.
void say(std::string_view text);
/// Prints the known findings, if the user asked for them.
void sayKnown(const config::Configuration& configuration, const analysis::Report& report);
/// Names the traces written and the suppressions that matched nothing, and sums up.
void sayClosingLines(const analysis::Report& report);

analysis::Severity leastThatFails(const config::Configuration& configuration);

/// The first that is not 0: the program's own status, the error status, the incomplete status.
int exitStatus(const config::Configuration& configuration, const analysis::Report& report, int programStatus);

/// Writes a run's report, with its source quoted, to each of `report.files`; and the kernel timer's file. Throws Error.
void writeReports(const config::Configuration& configuration, analysis::Report report);
/// Writes the report as it is, in the format of each path's extension. Throws Error.
void writeViews(const std::vector<std::string>& paths, const analysis::Report& report);

}  // namespace cudaemu::run
