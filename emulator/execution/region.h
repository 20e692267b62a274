#pragma once

#include "emulator/execution/block.h"
#include "emulator/memory/address_space.h"

namespace cudaemu::emulator {

/// The valid bytes around an address: an allocation, a shared variable, a frame or the kernel's parameters.
struct Region {
  uint64_t base = 0;  ///< Generic.
  uint64_t size = 0;
  /// What `base` stands for. For local memory, where the warp's interleaved words begin.
  std::byte* bytes = nullptr;
  const Allocation* allocation = nullptr;
  Place place = Place::Global;

  bool contains(uint64_t address, uint64_t length) const {
    return address - base < size && length <= size - (address - base);
  }
  /// Whether `kLoadSlack` bytes past its end may be read.
  bool hasSlack() const { return allocation == nullptr || allocation->kind != MemoryKind::Registered; }
  /// The byte at `address`, as `lane` sees it. In local memory only the rest of its word follows.
  std::byte* locate(uint64_t address, unsigned lane) const {
    if (place != Place::Local) return bytes + (address - base);
    const uint64_t offset = address - kLocalWindow;
    return bytes + offset / 4 * Warp::kLocalWordStride + size_t{lane} * 4 + offset % 4;
  }
};

/// What `findRegion` leaves out of line.
Region findRareRegion(Warp& warp, uint64_t address);

/// The region nearest to a generic address, which need not contain it. It is empty if none is near.
inline Region findRegion(Warp& warp, uint64_t address) {
  if (const uint64_t offset = address - kSharedWindow; offset < kSharedLimit) {
    const Extent extent = warp.block.sharedExtents[offset / SharedLayout::kGranule];
    return {kSharedWindow + extent.begin, extent.size, warp.block.shared() + extent.begin, nullptr, Place::Shared};
  }
  if (const Allocation* allocation = warp.block.memory.nearOwned(address)) {
    return {allocation->base, allocation->accessible.load(std::memory_order_relaxed), allocation->bytes, allocation};
  }
  return findRareRegion(warp, address);
}

/// One lane's access, apart from its address.
struct AccessShape {
  const Site* site;
  AccessKind kind;
  ptx::Space space;  ///< The instruction's.
  uint32_t size;
  uint32_t alignment;
};

/// Whether an access may touch the region at all: not a store to constants, nor `ld.global` through a window.
inline bool permits(const Region& region, AccessKind kind, ptx::Space space) {
  if (region.allocation != nullptr) return kind == AccessKind::Load || region.allocation->kind != MemoryKind::Constant;
  return space != ptx::Space::Global && space != ptx::Space::Const &&
         (kind == AccessKind::Load || region.place != Place::Param);
}

/// Reports why the access of `lane` is invalid. Returns whether the launch goes on without it.
bool reportBadAccess(Warp& warp, const AccessShape& shape, unsigned lane, uint64_t address);

/// Marks the bytes that an access writes, or passes the unwritten ones that it reads on to its registers.
void trackDefinedness(Warp& warp, const Access& access);

/// Whether `trackDefinedness` would do nothing.
inline bool isAllDefined(const Warp& warp, const Access& access) {
  if (warp.holdsUndefined) return false;
  if (access.allocation != nullptr) return access.allocation->unwritten.load(std::memory_order_relaxed) == 0;
  return access.base - kSharedWindow < kSharedLimit && warp.block.unwrittenShared == 0;
}

/// Tells the observers of a valid access, and makes it by calling `perform`.
template <class Perform>
void deliver(Warp& warp, const Access& access, Perform perform) {
  const auto place = static_cast<size_t>(access.place);
  const Watchers immediate = access.site->immediate[place];
  if (immediate != 0 && access.site->isStrong()) warp.block.drainLog(false);
  if (access.site->logged[place] != 0) warp.block.log(access);
  warp.block.tell(immediate, [&](BlockObserver& observer) { observer.beforeAccess(warp, access); });
  // Whoever sees a stored value must see its mark, so marks come before a store and tests after a load.
  const bool tracks = access.site->tracksDefinedness && !isAllDefined(warp, access);
  if (tracks && access.kind != AccessKind::Load) trackDefinedness(warp, access);
  perform();
  if (tracks && access.kind == AccessKind::Load) trackDefinedness(warp, access);
  warp.block.tell(immediate, [&](BlockObserver& observer) { observer.afterAccess(warp, access); });
}

/// One lane's checked and observed access through a generic address: the plain twin of the warp-wide loads and stores.
/// A load that is refused gives zeros. Returns whether the launch goes on.
bool accessLane(Warp& warp, const AccessShape& shape, unsigned lane, uint64_t address, void* data);

/// Reads for a debugger or a builtin, unobserved. False, and no fault, if the range is not valid.
bool peek(Warp& warp, unsigned lane, uint64_t address, void* data, size_t size);

}  // namespace cudaemu::emulator
