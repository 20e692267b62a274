#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// On a GPU the address of a block's own shared variable holds the block's rank from bit 24 on. Kernels for pairs of
/// blocks rely on that: they clear bit 24 to reach the same variable in the even block. Our addresses hold a rank only
/// once `mapa` has given them one. So each `and` that clears such bits of an address in the cluster's shared memory
/// becomes `mapa.masked`, which does to the address what a GPU's `and` would.
void keepCtaRanks(Function& function);

}  // namespace cudaemu::ptx
