#pragma once

#include "analysis/findings/finding.h"
#include "analysis/streams/uses.h"

// The words for what goes wrong between streams.

namespace cudaemu::analysis {

/// `word` is one of their patches' in which both have a byte.
Finding describeRace(const Use& use, const Use& earlier, uint32_t word);
/// `edge` allocates or frees the memory, and the use is not on the right side of it.
Finding describeUseOutsideLifetime(const Use& use, const Step& edge);
std::string describeUnwatchedReader(const Step& step, const Step& reader, const emulator::Allocation& allocation);

}  // namespace cudaemu::analysis
