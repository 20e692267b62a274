#pragma once

#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// The local variables that are arrays or hold one, as the module's DWARF places them. Those that share bytes count as
/// one.
emulator::LocalArraysByFunction findLocalArrays(const ptx::Module& module);

}  // namespace cudaemu::analysis
