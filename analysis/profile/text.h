#pragma once

#include "analysis/findings/measurements.h"

namespace cudaemu::analysis {

/// The lines that cost most, and then the kernels that do. Quotes the source lines, if their files can be read.
std::string profileText(const std::map<std::string, KernelProfile>& profile);

}  // namespace cudaemu::analysis
