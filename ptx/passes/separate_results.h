#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// An instruction reads all its sources before it writes, but the engines may make several results one by one. So where
/// one of several results is also a source, this gives the instruction a copy to read.
void separateResults(Function& function);

}  // namespace cudaemu::ptx
