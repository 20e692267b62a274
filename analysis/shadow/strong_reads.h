#pragma once

#include <vector>

#include "analysis/shadow/record.h"

namespace cudaemu::analysis {

/// The traits of each instruction. It follows the value of each strong read, to set `purpose` and `isInUpdate`.
std::vector<Traits> traitsOf(const emulator::Routine& routine);

}  // namespace cudaemu::analysis
