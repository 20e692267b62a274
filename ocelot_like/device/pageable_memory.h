#pragma once

#include "ocelot_like/device/work.h"

// Checks on the program's ordinary memory, where a copy is given that.

namespace cudaemu::device {

/// Reports a range that starts in a variable or an array and leaves it. Fails if the copy would smash other variables.
void requireWithinVariable(const void* start, uint64_t span, const char* role, bool writes);

void leasePageableSides(CopyWork& work);
/// Reports a side that has been freed since the copy was described at `site`, or whose function has returned.
bool hasLivePageableSides(const CopyWork& work, const emulator::HostStack& site);

}  // namespace cudaemu::device
