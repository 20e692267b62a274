#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Many instructions of `sm_100` mean no more than a few older ones, and become those: arithmetic on `.f32x2` or with
/// a half operand, `min` and `max` of three, accesses of 256 bits, and `st.async` and `red.async` to global memory.
/// So both engines and every check know them at once. It needs `separateResults` to have run.
void splitComposites(Function& function);

}  // namespace cudaemu::ptx
