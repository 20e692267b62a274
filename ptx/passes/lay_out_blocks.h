#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Reorders the blocks so that lanes reconverge when the earliest always run first.
///
/// Afterwards the blocks are in reverse post-order and each loop is contiguous. A loop's last instruction is the only
/// `bra` back to its head, so lanes finish an iteration together. Unreachable code is gone, and control never runs off
/// the end. Throws Error if loops are nested too deeply.
void layOutBlocks(Function& function);

}  // namespace cudaemu::ptx
