#pragma once

#include "emulator/memory/allocation.h"
#include "ocelot_like/device/stream.h"

// The memory that the program allocates and frees.

namespace cudaemu::device {

inline constexpr uint64_t kPitchAlignment = 512;

/// Keeps a pool's accounts. Each allocation still gets addresses of its own, so that stale pointers are caught.
struct Pool : Object {
  explicit Pool(const cudaMemPoolProps& wanted);

  static std::shared_ptr<Pool> defaultAt(cudaMemLocation location,
                                         cudaMemAllocationType type = cudaMemAllocationTypePinned);
  /// Where the program may put another in place of the default. Null, or a destroyed pool, means the default.
  static cudaMemPool_t& choiceAt(cudaMemLocation location, cudaMemAllocationType type = cudaMemAllocationTypePinned);
  static std::shared_ptr<Pool> currentAt(cudaMemLocation location,
                                         cudaMemAllocationType type = cudaMemAllocationTypePinned);

  void take(uint64_t size);
  void trimTo(uint64_t kept);

  const cudaMemPoolProps properties;
  bool isDefault = false;
  uint64_t identity = 0;  ///< Among all processes, once it is shared.
  std::map<cudaMemPoolAttr, int> reusePolicies;
  std::map<std::pair<cudaMemLocationType, int>, cudaMemAccessFlags> access;
  uint64_t releaseThreshold = 0;
  uint64_t used = 0;
  uint64_t mostUsed = 0;
  uint64_t reserved = 0;
  uint64_t mostReserved = 0;
};

/// An allocation node's memory. Its address is fixed, so it stays mapped from one launch to the next.
struct GraphMemory : std::enable_shared_from_this<GraphMemory> {
  explicit GraphMemory(const cudaMemAllocNodeParams& wanted);
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;
  ~GraphMemory();

  /// Fails unless an allocation node gave out `pointer`.
  static std::shared_ptr<GraphMemory> of(const void* pointer);
  /// Whether a launch has allocated it and nothing has freed it since.
  bool isOutstanding() const;
  void setOutstanding(bool outstanding);

  cudaMemAllocNodeParams parameters;
  // The handles of the graphs that have nodes for it.
  const void* allocatingGraph = nullptr;
  std::set<const void*> freeingGraphs;
};

/// What the program has said of a managed allocation. It changes nothing here, and covers the whole allocation.
struct Advice {
  bool isReadMostly = false;
  cudaMemLocation preferred{cudaMemLocationTypeInvalid, cudaInvalidDeviceId};
  cudaMemLocation lastPrefetch{cudaMemLocationTypeInvalid, cudaInvalidDeviceId};
  std::set<int> accessedBy;
};

/// An allocation that the program has made and not yet freed.
struct Ownership {
  emulator::Allocation* allocation;
  Context* context;
  std::shared_ptr<Pool> pool{};
  GraphMemory* graphMemory = nullptr;
  std::shared_ptr<GraphMemory> outstanding{};
};

struct ForeignMemory;

struct Accounts {
  using Place = std::tuple<bool, int, cudaMemAllocationType>;

  std::map<uint64_t, Ownership> ownerships;  ///< By base address, as are the next two.
  std::set<uint64_t> queuedFrees;
  std::map<uint64_t, Advice> advice;
  std::map<Place, std::shared_ptr<Pool>> defaultPools;
  std::map<Place, cudaMemPool_t> chosenPools;
  std::map<int, uint64_t> mostGraphBytes;
  std::map<int, uint64_t> physicalBytes;  ///< From cuMemCreate.
  /// By device: what a queued free will give back, and what graphs hold between launches. Workers lower it.
  std::map<int, std::atomic<uint64_t>> reusable;
  /// By the device that is denied it. An entry goes when another device gains or loses an allocation.
  std::map<int, std::shared_ptr<const ForeignMemory>> foreignMemory;
};

/// Gives null for a size of 0.
void* allocate(emulator::MemoryKind kind, uint64_t size, unsigned flags = 0);
void* allocateAsync(uint64_t size, const std::shared_ptr<Pool>& pool, Stream& stream);
/// For cudaFree, or with `isHost` cudaFreeHost. Waits for the device, unless the memory is a pool's or a graph's.
void release(void* pointer, bool isHost = false);
void releaseAsync(void* pointer, Stream& stream);
/// Frees what `allocate` gave, at that place among the device's work, on behalf of an earlier call.
emulator::OperationPtr releaseAt(const Placement& placement, void* pointer, const emulator::HostStack& site);
void registerHost(void* start, uint64_t size, unsigned flags);
void unregisterHost(void* start);

/// The live allocation or variable that holds all of the range, or null.
emulator::Allocation* allocationAt(const void* pointer, uint64_t size = 1);
/// Null unless the program made the allocation and has not freed it.
Ownership* ownershipOf(const emulator::Allocation& allocation);
/// Whether the program has freed it, though perhaps in a stream that has not got there yet.
bool isReleased(const emulator::Allocation& allocation);
/// Fails unless the range is managed memory.
Advice& adviceFor(const void* pointer, uint64_t size);
uint64_t freeDeviceBytes(int ordinal);
/// The bytes that allocation nodes hold on a device, and the most that they have held.
uint64_t graphBytes(int ordinal);
uint64_t& mostGraphBytes(int ordinal);

/// A reset leaves what pools and graphs have given out, so that has not leaked yet.
void reportLeaks(const Context& context, bool isReset = false);
void releaseAllOf(const Context& context);

}  // namespace cudaemu::device
