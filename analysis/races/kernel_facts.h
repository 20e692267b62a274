#pragma once

#include <optional>
#include <vector>

#include "emulator/code/kernel.h"

namespace cudaemu::emulator {
struct Allocation;
class Launch;
}  // namespace cudaemu::emulator

namespace cudaemu::analysis {

/// What a kernel's text says about how its threads can meet. The less they can do, the less must be remembered.
struct KernelFacts {
  explicit KernelFacts(const emulator::Kernel& kernel);

  /// The allocations that a launch can write, or nothing if it may write any. Reads of the others cannot race.
  std::optional<std::vector<const emulator::Allocation*>> writableBy(const emulator::Launch& launch) const;

  bool releases = false;         ///< It has a fence or a release operation.
  bool hasNarrowScopes = false;  ///< `.cta` or `.cluster`
  bool usesClusters = false;
  bool isAsynchronous = false;
  bool hasPartialBarriers = false;  ///< Counted barriers and mbarriers.
  bool hasOnlyWeakShared = true;    ///< Only weak `st` writes its shared memory, and nothing strong reads it.
  /// By site: whatever runs between the same two barriers, its shared accesses conflict with none of it.
  std::vector<bool> isHarmlessInShared;

  bool ordersBlocks() const { return releases || usesClusters; }
  /// Otherwise only barriers of the whole block order one warp after another.
  bool ordersWarps() const { return ordersBlocks() || hasPartialBarriers; }

 private:
  void note(const ptx::Instruction& instruction);
  void findHarmlessSites(const emulator::Kernel& kernel);
  void traceStores(const emulator::Kernel& kernel, const emulator::Routine& routine);

  // Where the addresses of global stores come from.
  bool writesAnywhere_ = false;
  std::vector<uint32_t> writtenParameters_;
  std::vector<uint64_t> writtenVariables_;
};

/// `__syncthreads` and its reducing kin, at which all live threads must meet at one instruction.
bool isAlignedBlockBarrier(const ptx::Instruction& instruction);

}  // namespace cudaemu::analysis
