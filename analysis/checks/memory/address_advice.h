#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {

/// Gives the finding of an access that misses its memory the hint, and any note, that the address is evidence for.
void adviseOnAddress(Finding& finding, const emulator::Launch& launch, const emulator::Fault& fault);

}  // namespace cudaemu::analysis
