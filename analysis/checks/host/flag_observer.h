#pragma once

#include "analysis/checks/host/watched_pages.h"
#include "analysis/ordering/release_chains.h"

namespace cudaemu::analysis {

/// Whether the instruction could set a flag in host memory.
bool maySignal(const ptx::Instruction& instruction);

/// Tells the watch when a kernel sets such a flag, and keeps what it has released there. It must be shown an access
/// before the race detector is, which holds locks from then on.
std::unique_ptr<emulator::LaunchObserver> observeFlags(const emulator::Launch& launch, OperationOrder& order,
                                                       Signals& signals, WatchedPages& pages);

}  // namespace cudaemu::analysis
