#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Makes one `fma` of a `mul` and each `add` or `sub` that uses it, where ptxas 13.0 does for an H100: neither has a
/// rounding modifier, and nothing but sums uses the product. Of two products in one sum, the first is fused.
void fuseMultiplyAdd(Function& function);

}  // namespace cudaemu::ptx
