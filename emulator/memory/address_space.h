#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "emulator/common/observers.h"
#include "emulator/memory/address_range.h"
#include "emulator/memory/allocation.h"
#include "emulator/memory/backing.h"
#include "emulator/memory/windows.h"

namespace cudaemu::emulator {

/// It is called with the address space locked.
class AllocationObserver {
 public:
  virtual ~AllocationObserver() = default;
  virtual void onAllocate(Allocation& /*allocation*/) {}
  virtual void onFree(Allocation& /*allocation*/) {}
};

struct AllocationRequest {
  MemoryKind kind = MemoryKind::Device;
  uint64_t size = 0;
  int device = 0;
  unsigned flags = 0;
  std::string name{};
  Origin origin{};
};

/// The memory of all devices. A wide gap surrounds each allocation, so an overrun is never mistaken for a neighbour's
/// access, and a freed address is not used again until many more have been freed.
class AddressSpace {
 public:
  explicit AddressSpace(Observers<AllocationObserver> observers);
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  /// Null if the host has no room. The memory reads as zero.
  Allocation* allocate(AllocationRequest request);
  /// Lets devices reach the program's own pages. Null if the range overlaps one that is registered.
  Allocation* registerHost(void* start, AllocationRequest request);
  /// False if it was freed already.
  bool free(Allocation& allocation, Origin origin = {});
  /// Addresses at which the caller will `map` bytes of its own. 0 if there is no room.
  uint64_t reserve(uint64_t size, uint64_t alignment);
  /// `base` and the size are whole granules of a reservation. The bytes must stay readable after `unmap`.
  Allocation& map(uint64_t base, std::byte* bytes, AllocationRequest request);
  void unmap(Allocation& allocation, Origin origin);
  /// Returns freed memory to the host. Call it only while no device code runs.
  void trim();

  /// The allocation, live or freed, whose bytes or gaps hold `address`. Takes no lock, and omits registered memory.
  Allocation* nearOwned(uint64_t address) const {
    const uint64_t top = (address - kDeviceBase) >> kLeafShift;
    if (top >= kLeaves) return nullptr;
    const Entry* leaf = leaves_[top].load(std::memory_order_acquire);
    return leaf == nullptr ? nullptr
                           : leaf[address >> kGranuleShift & (kLeafEntries - 1)].load(std::memory_order_acquire);
  }
  /// Likewise, or else the registered range that holds `address`.
  Allocation* near(uint64_t address) const;
  /// The live allocation that holds all of the range, or null.
  Allocation* holding(uint64_t address, uint64_t size = 1) const;
  std::vector<Allocation*> liveAllocations();
  /// Bytes in live allocations of one kind.
  uint64_t bytesInUse(int device, MemoryKind kind) const;

  /// Addresses for `count` functions, `kFunctionStride` apart.
  uint64_t reserveCode(size_t count);
  static constexpr uint64_t kFunctionStride = 16;

  /// For compiled code that does `nearOwned` itself.
  using Entry = std::atomic<Allocation*>;
  static constexpr unsigned kGranuleShift = 18;
  static constexpr unsigned kLeafShift = 32;
  static constexpr uint64_t kLeafEntries = uint64_t{1} << (kLeafShift - kGranuleShift);
  static constexpr uint64_t kLeaves = (kHostVisibleEnd - kDeviceBase) >> kLeafShift;
  const std::atomic<Entry*>* leaves() const { return leaves_.data(); }

 private:
  Allocation& record(AllocationRequest request, uint64_t base, std::byte* bytes);
  void retire(Allocation& allocation, Origin origin);
  void mark(uint64_t start, uint64_t size, Allocation* value);
  void mark(const Allocation& allocation, Allocation* value);
  void forgetOldestFreed();
  AddressRange& rangeOf(MemoryKind kind) { return isHostVisible(kind) ? hostVisible_ : device_; }

  std::vector<std::atomic<Entry*>> leaves_{kLeaves};
  Observers<AllocationObserver> observers_;
  mutable std::mutex mutex_;
  Backing backing_;
  AddressRange device_{kDeviceBase, kHostVisibleBase, false};
  AddressRange hostVisible_{kHostVisibleBase, kHostVisibleEnd, true};
  std::deque<Allocation> records_;  ///< Never shrinks: readers hold no lock.
  std::vector<Allocation*> spareRecords_;
  std::deque<Allocation*> freed_;
  uint64_t recorded_ = 0;
  uint64_t freedBytes_ = 0;
  std::map<uint64_t, Allocation*> registered_;
  std::map<std::pair<int, MemoryKind>, uint64_t> inUse_;
  uint64_t nextCode_ = kCodeWindow;
};

}  // namespace cudaemu::emulator
