#pragma once

#include <optional>

#include "analysis/ordering/release_chains.h"

namespace cudaemu::analysis {

/// What the blocks of a launch share. A launch is *open* if other work can be ordered with a part of it: it has flags
/// or locks of a wide scope, or takes part in a programmatic dependent launch.
struct LaunchCausality {
  /// Readies an open launch, whose predecessors have completed. The caller holds the order's lock.
  void open(const emulator::Launch& launch, Signals& common);
  /// Tells what follows the launch what its threads have learnt and triggered. Likewise.
  void close(OrderedOperation& step) const;

  bool isOpen() const { return signals != nullptr; }
  /// Whether work outside the launch could use this memory while it runs.
  bool exposes(const emulator::Allocation& memory) const {
    return isOpen() && (meetsOtherWork || isHostVisible(memory.kind));
  }
  /// Whether a thread that knows `outside` follows all the launch's predecessors.
  bool hasWaited(const Clock& outside) const;

  ReleaseChains ownChains;

  // The rest is for an open launch.
  bool meetsOtherWork = true;
  Signals* signals = nullptr;
  uint32_t firstBlock = 0;  ///< Its number in clocks.
  int device = 0;
  Link link;
  Past start;                       ///< What all its threads follow.
  Clock predecessors;               ///< What a thread follows after `griddepcontrol.wait`.
  std::vector<Link> prerequisites;  ///< The launches that are among those, but perhaps not in `start`.

  std::mutex mutex;  ///< Guards these, to which blocks add as they end.
  Clock acquired;    ///< From the releases of other launches.
  Past beforeTriggers;
  bool hasTriggered = false;
};

}  // namespace cudaemu::analysis
