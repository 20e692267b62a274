#pragma once

#include "analysis/findings/finding.h"
#include "ocelot_like/config/configuration.h"

// What the launcher and the processes under it agree on.

namespace cudaemu::config {

/// Holds the launcher's whole configuration as JSON, which a process then uses in place of any file.
inline constexpr const char* kSettingsVariable = "CUDAEMU_SETTINGS";
/// Names the folder in which each process keeps its report up to date, for the launcher to merge.
inline constexpr const char* kRunFolderVariable = "CUDAEMU_RUN_FOLDER";
/// Under `cudaemu build`, names the launcher, to which the library hands any nvcc that starts.
inline constexpr const char* kNvccWrapperVariable = "CUDAEMU_NVCC_WRAPPER";
/// Names the nvcc that `cudaemu nvcc` runs, in place of the one on the path.
inline constexpr const char* kNvccVariable = "CUDAEMU_NVCC";

/// Stands in a report until the run ends, so that what a crash leaves never looks like a pass.
inline constexpr const char* kUnfinished = "the run did not finish";

/// One line of ours on stderr.
void say(std::string_view text);

analysis::Severity leastThatFails(const Configuration& configuration);

/// The first that is not 0: the program's own status, the error status, the incomplete status.
int exitStatus(const Configuration& configuration, const analysis::Report& report, int programStatus);

/// Writes each of `report.files`, in the format of its extension, and the kernel timer's file. Throws Error.
void writeReports(const Configuration& configuration, const analysis::Report& report);

}  // namespace cudaemu::config
