#pragma once

#include "emulator/execution/block.h"
#include "emulator/memory/address_space.h"
#include "emulator/tool/screen.h"

namespace cudaemu::emulator {

/// What `findRange` leaves out of line.
ValidRange findRareRange(Warp& warp, uint64_t address);

/// The range nearest to a generic address, which need not contain it. It is empty if none is near.
inline ValidRange findRange(Warp& warp, uint64_t address) {
  if (const uint64_t offset = address - kSharedWindow; offset < kSharedLimit) {
    const Extent extent = warp.block.sharedExtents[offset / SharedLayout::kGranule];
    return {kSharedWindow + extent.begin, extent.size, warp.block.shared() + extent.begin, nullptr, Place::Shared};
  }
  if (const Allocation* allocation = warp.block.memory.nearOwned(address)) {
    return {allocation->base, allocation->accessible.load(std::memory_order_relaxed), allocation->bytes, allocation};
  }
  return findRareRange(warp, address);
}

/// One lane's access, apart from its address.
struct AccessShape {
  const Site* site;
  AccessKind kind;
  ptx::Space space;  ///< The instruction's.
  uint32_t size;
  uint32_t alignment;
};

/// Whether an access may touch the range at all: not a store to constants, nor `ld.global` through a window.
inline bool permits(const ValidRange& range, AccessKind kind, ptx::Space space) {
  if (range.allocation != nullptr) return range.allocation->admits(kind == AccessKind::Load);
  return space != ptx::Space::Global && space != ptx::Space::Const &&
         (kind == AccessKind::Load || range.place != Place::Param);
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
  if (access.site->sorts[place] != 0 && !warp.block.screen->take(access)) return warp.abandonTrial();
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

}  // namespace cudaemu::emulator
