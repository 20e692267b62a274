#pragma once

#include "analysis/findings/report.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::config {

/// The rules in the files of `report.suppressions`. Throws Error.
std::vector<analysis::Suppression> readSuppressions(const Configuration& configuration);

/// The report's own rules, and more that would make it clean. They name no line, so they outlast edits.
std::vector<analysis::Suppression> suppressionsFor(const analysis::Report& report);

}  // namespace cudaemu::config
