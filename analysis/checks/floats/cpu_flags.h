#pragma once

#include "analysis/checks/floats/float_code.h"

namespace cudaemu::analysis {

/// Whether, in either engine, each NaN and infinity that the kernel makes raises a flag of the CPU that is still raised
/// when its block ends. The kernel calls no function.
bool flagsTellAll(const ptx::Function& code, std::span<const FloatCode::Step> steps);

}  // namespace cudaemu::analysis
