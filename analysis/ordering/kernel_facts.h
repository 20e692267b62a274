#pragma once

#include <vector>

#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// What a kernel's text says about how its threads can meet. The less they can do, the less must be remembered.
struct KernelFacts {
  KernelFacts(const emulator::Kernel& kernel, bool libraryOrdersBlocks);

  bool releases = false;         ///< It has a fence or a release operation.
  bool hasNarrowScopes = false;  ///< `.cta` or `.cluster`
  bool hasAcquireOperations = false;
  bool hasWideOrdering = false;  ///< A fence, release or acquire of it could reach another launch.
  bool launchesDependents = false;
  bool hasNonCoherentLoads = false;
  bool usesClusters = false;
  bool isAsynchronous = false;
  bool hasTensorMemory = false;
  bool hasWarpgroups = false;
  bool hasNarrowAtomics = false;
  bool hasKnownBlockOrder = false;  ///< A library orders its blocks in a way that the model does not count.
  bool hasPartialBarriers = false;  ///< Counted barriers and mbarriers.
  bool hasOnlyWeakShared = true;    ///< Only weak `st` writes its shared memory, and nothing strong reads it.
  uint64_t mostGroupsLeft = 0;      ///< By any wait for asynchronous groups.
  /// By site: whatever runs between the same two barriers, its shared accesses conflict with none of it.
  std::vector<bool> isHarmlessInShared;

  bool ordersBlocks() const { return releases || usesClusters || hasKnownBlockOrder; }
  /// Otherwise only barriers of the whole block order one warp after another.
  bool ordersWarps() const { return ordersBlocks() || hasPartialBarriers || hasWarpgroups; }

 private:
  void note(const ptx::Instruction& instruction);
  void findHarmlessSites(const emulator::Kernel& kernel);
};

/// `__syncthreads` and its reducing kin, at which all live threads must meet at one instruction.
bool isAlignedBlockBarrier(const ptx::Instruction& instruction);

}  // namespace cudaemu::analysis
