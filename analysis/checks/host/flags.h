#pragma once

#include "analysis/checks/streams/uses.h"
#include "emulator/tool/host_watch.h"

// Flags in host memory, through which the host and a kernel signal to each other.

namespace cudaemu::analysis {

using emulator::HostRange;

/// Whether the emulator works on the very pages that the program does. Null stands for pageable memory.
inline bool isBorrowedMemory(const emulator::Allocation* memory) {
  return memory == nullptr || reinterpret_cast<uint64_t>(memory->bytes) == memory->base;
}

/// Whether it has an instruction that could set one. An ordinary `atomicAdd` cannot, without a system-wide fence.
bool canSignal(const emulator::Kernel& kernel);

/// Adds the use to the list. It stays strong only where it may meet the host.
void addAsHostSees(const Use& use, std::vector<Use>& uses);

/// Whether the byte was written by an `atomicCAS` without system scope, in a kernel without a system-wide fence.
bool isSwappedForDevice(const Use& use, uint64_t address);

/// Whether a launch's use of a byte comes before it sets one of the flags, as the host sees it.
bool precedesFlag(const Use& use, uint64_t address, HostRange flags);

inline HostRange wholeOf(const emulator::Allocation& allocation) {
  return {allocation.base, allocation.base + allocation.size};
}

/// The addresses from a patch's first word to its last.
inline HostRange rangeOf(const Patch& patch) { return {patch.beginWord() * 64, patch.endWord() * 64}; }
/// The first of the patch's bytes in the range.
std::optional<uint64_t> firstByteIn(const Patch& patch, HostRange range);

}  // namespace cudaemu::analysis
