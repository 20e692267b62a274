#pragma once

#include "analysis/checks/host/host_history.h"

namespace cudaemu::analysis {

/// Both touch the byte at `address`.
Finding describeHostRace(const HostEvent& event, const Use& use, uint64_t address);
Finding describeHostUseAfterFree(const emulator::HostAccess& access, const emulator::Allocation& allocation);

}  // namespace cudaemu::analysis
