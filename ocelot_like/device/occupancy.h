#pragma once

#include <driver_types.h>

#include <cstdint>

// How many blocks and clusters the device holds at once.

namespace cudaemu::device {

struct BlockNeeds {
  uint64_t threads;
  int registers;  ///< For each thread.
  uint64_t sharedBytes;
  int carveout;  ///< The percentage of shared memory that the kernel asks for, at the cache's cost.
};

/// The threads for which a multiprocessor has registers.
uint64_t threadsWithRegisters(int registersEach);
/// The most that each of so many threads can have.
int registersFor(uint64_t threads);
int blocksPerMultiprocessor(const BlockNeeds& needs);
int clustersPerDevice(int blocksEachMultiprocessor, unsigned clusterSize);
int carveoutFor(cudaFuncCache preference);

}  // namespace cudaemu::device
