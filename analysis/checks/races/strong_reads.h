#pragma once

#include <span>

#include "analysis/shadow/record.h"

namespace cudaemu::analysis {

/// Follows the value of each strong read through a function's registers, to set `purpose` and `isInUpdate` in the
/// traits of its instructions.
void findPurposesOfStrongReads(const ptx::Function& code, std::span<Traits> traits);

}  // namespace cudaemu::analysis
