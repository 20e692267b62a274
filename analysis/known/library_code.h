#pragma once

#include "analysis/source/sites.h"

// Whether two accesses are a certain library's own. Line information says so where there is some. Without it, inlined
// code is known by its inline assembly.

namespace cudaemu::analysis {

struct AccessPair {
  const emulator::Launch& launch;
  DevicePoint earlier;
  DevicePoint later;
  uint64_t address;  ///< Generic.
};

/// Both use the memory in which the warps of a wide tile of cooperative groups leave their results.
bool useScratchOfTile(const AccessPair& pair);

/// In CUB's `BlockRadixRankMatchEarlyCounts`, the later one clears the mask of lanes that the earlier one has read.
bool clearsMatchMask(const AccessPair& pair);

/// The later one is a bulk copy that `cuda::memcpy_async` started.
bool isCopyOfMemcpyAsync(const AccessPair& pair);

/// The earlier one belongs to Triton's allocation of tensor memory, which passes the address through shared memory.
bool passesTensorAddress(const AccessPair& pair);

/// One of them is an `ldmatrix` whose results nothing uses.
bool hasUnusedMatrixLoad(const AccessPair& pair);

/// The later one is made by code that Triton wrote, or by one of CuTe's wrappers of an instruction.
bool isOfTritonOrCute(const AccessPair& pair);

}  // namespace cudaemu::analysis
