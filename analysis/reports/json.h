#pragma once

#include "analysis/findings/report.h"

namespace cudaemu::analysis {

std::string toJson(const Report& report);

/// A file for `report.suppressions`.
std::string toJson(const std::vector<Suppression>& rules);

/// The file of `trace.kernelTimer`.
std::string toJson(const std::vector<KernelTime>& times);

/// Throws std::exception if the text is not a report that this release can read.
Report reportFromJson(std::string_view text);

}  // namespace cudaemu::analysis
