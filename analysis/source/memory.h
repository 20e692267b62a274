#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool/code.h"
#include "emulator/tool/memory.h"

// The words in which findings speak of memory.

namespace cudaemu::emulator {
class Launch;
}  // namespace cudaemu::emulator

namespace cudaemu::analysis {

/// "a 4096-byte cudaMalloc allocation", "the 20-byte __constant__ variable taps"
std::string describe(const emulator::Allocation& allocation);

/// "is 4 bytes past the end of `what`", for an access at `offset` from the start of something of `size` bytes.
std::string describePosition(int64_t offset, uint64_t accessSize, uint64_t size, std::string_view what);

/// Whether `needed` is what `given` would be if that counted elements of a usual size, and not bytes.
bool suggestsElements(uint64_t given, uint64_t needed);

/// "partial[1]": the shared variable at a generic address, indexed in units of `elementSize`.
std::string describeShared(const emulator::Launch& launch, uint64_t address, uint64_t elementSize);

/// Records that one of a finding's sites touched bytes of an allocation, or near it.
void addTouch(Finding& finding, size_t site, const emulator::Allocation& allocation, uint64_t address, uint64_t size);

/// The same at an offset in a block's shared memory, for the nearest variable.
void addSharedTouch(Finding& finding, size_t site, const emulator::Launch& launch, int64_t offset, uint64_t size);

/// Adds where the allocation was made and freed.
void addHistory(std::vector<FindingSite>& sites, const emulator::Allocation& allocation);

}  // namespace cudaemu::analysis
