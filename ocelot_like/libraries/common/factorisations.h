#pragma once

#include "ocelot_like/libraries/common/family.h"

// The families that cuBLAS has for batches, and cuSOLVER for one matrix.

namespace cudaemu::libraries {

Describe getrf, getrs, geqrf;

/// With no array, no rows are exchanged.
void shapePivots(Call& c, int count, Use use);
/// Those of an LU factorisation. Throws for one that is no row.
std::vector<int> pivotsOf(const Problem& p);

}  // namespace cudaemu::libraries
