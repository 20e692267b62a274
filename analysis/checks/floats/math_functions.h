#pragma once

#include "analysis/checks/floats/float_code.h"

namespace cudaemu::analysis {

/// Marks the steps that belong to the math functions which nvcc has inlined.
void findMathFunctions(const ptx::Function& code, std::span<FloatCode::Step> steps);

}  // namespace cudaemu::analysis
