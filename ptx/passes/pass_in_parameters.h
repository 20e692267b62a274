#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Makes every argument and result of `function`, and of the calls in it, a `.param` variable. PTX also lets them be
/// registers and constants. Each path through `function` must end in an instruction that leaves it.
void passInParameters(Function& function, const Module& module);

}  // namespace cudaemu::ptx
