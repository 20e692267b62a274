#include "ocelot_like/device/occupancy.h"

#include <algorithm>
#include <array>

#include "ocelot_like/device/assembly.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

using emulator::kWarpSize;
using emulator::roundUp;

constexpr uint64_t kSharedUnit = 128;
constexpr uint64_t kRegisterUnit = 256;
constexpr uint64_t kPartitions = 4;  ///< Each has a quarter of the registers, and a warp lives in one.
constexpr std::array<uint64_t, 9> kCarveoutKibibytes{8, 16, 32, 64, 100, 132, 164, 196, 228};

// A cluster lies in one group of multiprocessors. These sizes give one Hopper chip's answers; chips differ a little.
constexpr uint64_t kHopperMultiprocessors = 132;
constexpr std::array kHopperGroups{18, 18, 16, 16, 16, 16, 16, 8};
constexpr int kMostClusteredBlocks = 8;

/// The smallest size that holds what was asked for, and one block.
uint64_t sharedCapacity(int carveout, uint64_t blockBytes) {
  const uint64_t all = gpu().limit(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  const uint64_t least = gpu().architecture() < 80 ? 32 << 10 : 0;
  const uint64_t wanted = std::max({all * static_cast<uint64_t>(carveout) / 100, blockBytes, least});
  const auto* size = std::ranges::lower_bound(kCarveoutKibibytes, roundUp(wanted, 1024) >> 10);
  return size == kCarveoutKibibytes.end() ? all : std::min(all, *size << 10);
}

}  // namespace

uint64_t threadsWithRegisters(int registersEach) {
  const uint64_t eachWarp = roundUp(static_cast<uint64_t>(std::max(registersEach, 1)) * kWarpSize, kRegisterUnit);
  return gpu().limit(cudaDevAttrMaxRegistersPerMultiprocessor) / kPartitions / eachWarp * kPartitions * kWarpSize;
}

int registersFor(uint64_t threads) {
  int each = kMostRegisters;
  while (each > 1 && threadsWithRegisters(each) < threads) --each;
  return each;
}

int blocksPerMultiprocessor(const BlockNeeds& needs) {
  if (needs.threads == 0 || needs.threads > gpu().limit(cudaDevAttrMaxThreadsPerBlock)) return 0;
  const uint64_t threads =
      std::min(gpu().limit(cudaDevAttrMaxThreadsPerMultiProcessor), threadsWithRegisters(needs.registers));
  const uint64_t shared = roundUp(
      std::max<uint64_t>(needs.sharedBytes + gpu().limit(cudaDevAttrReservedSharedMemoryPerBlock), 1), kSharedUnit);
  return static_cast<int>(
      std::min({gpu().limit(cudaDevAttrMaxBlocksPerMultiprocessor), threads / roundUp(needs.threads, kWarpSize),
                sharedCapacity(needs.carveout, shared) / shared}));
}

int clustersPerDevice(int blocksEachMultiprocessor, unsigned clusterSize) {
  const int each = std::min(blocksEachMultiprocessor, kMostClusteredBlocks);
  const auto size = static_cast<int>(clusterSize);
  if (size <= 2 || gpu().limit(cudaDevAttrMultiProcessorCount) != kHopperMultiprocessors)
    return each * gpu().attribute(cudaDevAttrMultiProcessorCount) / size;
  int clusters = 0;
  for (const int group : kHopperGroups) clusters += group >= size ? each * group / size : 0;
  return clusters;
}

int carveoutFor(cudaFuncCache preference) {
  return preference == cudaFuncCachePreferL1 ? 0 : preference == cudaFuncCachePreferEqual ? 50 : 100;
}

}  // namespace cudaemu::device
