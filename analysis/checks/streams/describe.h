#pragma once

#include "analysis/checks/streams/uses.h"
#include "analysis/findings/finding.h"

// The words for what goes wrong between streams.

namespace cudaemu::analysis {

/// `word` is one of their patches' in which both have a byte.
Finding describeRace(const Use& use, const Use& earlier, uint32_t word);
/// `edge` allocates or frees the memory, and the use is not on the right side of it.
Finding describeUseOutsideLifetime(const Use& use, const OrderedOperation& edge);
std::string describeUnwatchedReader(const OrderedOperation& step, const OrderedOperation& reader,
                                    const emulator::Allocation& allocation);

}  // namespace cudaemu::analysis
