#include "emulator/memory/address_space.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "emulator/common/lanes.h"
#include "emulator/host/mirror.h"

namespace cudaemu::emulator {
namespace {

constexpr uint64_t kGranule = uint64_t{1} << AddressSpace::kGranuleShift;
constexpr uint64_t kLargestAllocation = uint64_t{1} << 40;
constexpr size_t kFreedRecordsKept = 1 << 16;
constexpr uint64_t kFreedBytesKept = uint64_t{1} << 38;

/// The gap on each side. It grows with the size, as a wrong pitch or index misses by more in a larger array.
uint64_t gapFor(uint64_t size) { return std::clamp(std::bit_ceil(size), kGranule, uint64_t{16} << 20); }

/// Few distinct sizes, so that spans can be used again whole.
uint64_t spanFor(uint64_t size) {
  return roundUp(size, std::max(kGranule, std::bit_floor(size) / 8)) + 2 * gapFor(size);
}

}  // namespace

AddressSpace::AddressSpace(Observers<AllocationObserver> observers) : observers_(std::move(observers)) {}

AddressSpace::~AddressSpace() {
  for (Allocation& allocation : records_) {
    if (!allocation.isFreed && !isHostVisible(allocation.kind)) backing_.release(allocation.bytes, allocation.size);
  }
  for (auto& leaf : leaves_) delete[] leaf.load();
}

Allocation& AddressSpace::record(AllocationRequest request, uint64_t base, std::byte* bytes) {
  if (spareRecords_.empty()) spareRecords_.push_back(&records_.emplace_back());
  Allocation& allocation = *spareRecords_.back();
  spareRecords_.pop_back();
  allocation.serial = ++recorded_;
  allocation.base = base;
  allocation.bytes = bytes;
  allocation.accessible = allocation.size = request.size;
  allocation.kind = request.kind;
  allocation.isFreed = allocation.isSparse = allocation.isShared = false;
  allocation.onFree = nullptr;
  allocation.unwritten = 0;
  allocation.written.reset();
  allocation.firstMappings.clear();
  allocation.pitch = allocation.rowBytes = 0;
  allocation.device = request.device;
  allocation.flags = request.flags;
  allocation.name = std::move(request.name);
  allocation.made = std::move(request.origin);
  inUse_[{request.device, request.kind}] += request.size;
  observers_.tell([&](AllocationObserver& observer) { observer.onAllocate(allocation); });
  return allocation;
}

void AddressSpace::mark(const Allocation& allocation, Allocation* value) {
  mark(allocation.base - gapFor(allocation.size), spanFor(allocation.size), value);
}

void AddressSpace::mark(uint64_t start, uint64_t size, Allocation* value) {
  for (uint64_t address = start; address < start + size; address += kGranule) {
    auto& leaf = leaves_[(address - kDeviceBase) >> kLeafShift];
    if (leaf.load() == nullptr) leaf = new Entry[kLeafEntries]();
    leaf.load()[address >> kGranuleShift & (kLeafEntries - 1)].store(value, std::memory_order_release);
  }
}

Allocation* AddressSpace::allocate(AllocationRequest request) {
  const uint64_t size = request.size;
  if (size > kLargestAllocation) return nullptr;
  const std::scoped_lock lock(mutex_);
  AddressRange& range = rangeOf(request.kind);
  const uint64_t start = range.take(spanFor(size));
  if (start == 0) return nullptr;
  const uint64_t base = start + gapFor(size);
  std::byte* bytes = isHostVisible(request.kind) ? mirrorOf(base) : backing_.acquire(size);
  if (bytes == nullptr) {
    range.giveBack(start, spanFor(size));
    return nullptr;
  }
  Allocation& allocation = record(std::move(request), base, bytes);
  allocation.isSparse = size > Backing::kLargestDense;
  mark(allocation, &allocation);
  return &allocation;
}

Allocation* AddressSpace::registerHost(void* start, AllocationRequest request) {
  const auto base = reinterpret_cast<uint64_t>(start);
  const std::scoped_lock lock(mutex_);
  if (auto before = registered_.lower_bound(base + request.size); before != registered_.begin()) {
    if (const Allocation* other = (--before)->second; other->base + other->size > base) return nullptr;
  }
  request.kind = MemoryKind::Registered;
  return registered_[base] = &record(std::move(request), base, static_cast<std::byte*>(start));
}

uint64_t AddressSpace::reserve(uint64_t size, uint64_t alignment) {
  if (size > kLargestAllocation || alignment > kLargestAllocation) return 0;
  const std::scoped_lock lock(mutex_);
  return roundUp(device_.take(size + 2 * alignment), alignment);
}

Allocation& AddressSpace::map(uint64_t base, std::byte* bytes, AllocationRequest request) {
  const std::scoped_lock lock(mutex_);
  Allocation& allocation = record(std::move(request), base, bytes);
  mark(base, allocation.size, &allocation);
  return allocation;
}

void AddressSpace::unmap(Allocation& allocation, Origin origin) {
  const std::scoped_lock lock(mutex_);
  retire(allocation, std::move(origin));
}

void AddressSpace::retire(Allocation& allocation, Origin origin) {
  allocation.freed = std::move(origin);
  allocation.isFreed = true;
  allocation.accessible = 0;
  inUse_[{allocation.device, allocation.kind}] -= allocation.size;
  observers_.tell([&](AllocationObserver& observer) { observer.onFree(allocation); });
}

bool AddressSpace::free(Allocation& allocation, Origin origin) {
  const std::scoped_lock lock(mutex_);
  if (allocation.isFreed) return false;
  retire(allocation, std::move(origin));
  if (allocation.onFree) allocation.onFree();
  if (allocation.kind == MemoryKind::Registered) {
    registered_.erase(allocation.base);
  } else if (isHostVisible(allocation.kind)) {
    discardPages(allocation.bytes, roundUp(allocation.size, kPageSize));
  } else {
    backing_.release(allocation.bytes, allocation.size);
  }
  freed_.push_back(&allocation);
  freedBytes_ += allocation.size;
  while (freed_.size() > kFreedRecordsKept || freedBytes_ > kFreedBytesKept) forgetOldestFreed();
  return true;
}

void AddressSpace::forgetOldestFreed() {
  Allocation& allocation = *freed_.front();
  freed_.pop_front();
  freedBytes_ -= allocation.size;
  spareRecords_.push_back(&allocation);
  if (allocation.kind == MemoryKind::Registered) return;
  mark(allocation, nullptr);
  rangeOf(allocation.kind).giveBack(allocation.base - gapFor(allocation.size), spanFor(allocation.size));
}

void AddressSpace::trim() {
  const std::scoped_lock lock(mutex_);
  backing_.trim();
}

Allocation* AddressSpace::near(uint64_t address) const {
  if (Allocation* owned = nearOwned(address)) return owned;
  const std::scoped_lock lock(mutex_);
  auto after = registered_.upper_bound(address);
  if (after == registered_.begin()) return nullptr;
  Allocation* before = (--after)->second;
  return before->contains(address, 1) ? before : nullptr;
}

Allocation* AddressSpace::holding(uint64_t address, uint64_t size) const {
  Allocation* allocation = near(address);
  return allocation != nullptr && allocation->contains(address, size) ? allocation : nullptr;
}

std::vector<Allocation*> AddressSpace::liveAllocations() {
  const std::scoped_lock lock(mutex_);
  std::vector<Allocation*> live;
  for (Allocation& allocation : records_) {
    if (!allocation.isFreed) live.push_back(&allocation);
  }
  return live;
}

uint64_t AddressSpace::bytesInUse(int device, MemoryKind kind) const {
  const std::scoped_lock lock(mutex_);
  const auto found = inUse_.find({device, kind});
  return found == inUse_.end() ? 0 : found->second;
}

uint64_t AddressSpace::reserveCode(size_t count) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(nextCode_, nextCode_ + count * kFunctionStride);
}

}  // namespace cudaemu::emulator
