#pragma once

#include "analysis/checks/streams/meeting.h"
#include "analysis/findings/finding.h"

// The words for what goes wrong between streams.

namespace cudaemu::analysis {

std::string nameOf(const OrderedOperation& step);
std::string streamOf(const OrderedOperation& step);
/// Adds the operation's access, which for a kernel is at `site`, and where it was launched.
void addSites(Finding& finding, const Use& use, uint32_t site);

Finding describeRace(const Use& use, const Use& earlier, const Meeting& meeting);
/// Why the run is incomplete, for a meeting that is doubtful.
std::string describeDoubt(const Use& use, const Use& earlier);
/// `edge` allocates or frees the memory, and the use is not on the right side of it.
Finding describeUseOutsideLifetime(const Use& use, const OrderedOperation& edge);
std::string describeUnrecorded(const OrderedOperation& step, const OrderedOperation& launch,
                               const emulator::Allocation& allocation);

}  // namespace cudaemu::analysis
