#include "emulator/execution/ranges.h"

#include <algorithm>
#include <cstring>

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"

namespace cudaemu::emulator {
namespace {

/// Beyond this distance from its window's valid bytes, an access is wild and no longer a near miss.
constexpr uint64_t kNearMiss = 64 << 10;

/// If its function recurses, the array is that of the frame in which the address lies.
ValidRange arrayRange(Warp& warp, const TaggedArray& array, uint64_t address) {
  const Frame* owner = nullptr;
  for (const Frame* frame = &warp.frame(); frame != nullptr; frame = frame->caller) {
    if (frame->routine->routine != array.routine) continue;
    owner = frame;
    if (untagged(address) >= kLocalWindow + frame->base) break;
  }
  if (owner == nullptr) return {.place = Place::Local};
  return {kLocalWindow + localTagOf(address) * kLocalTagUnit + owner->base + array.offsetInFrame(), array.declared.size,
          warp.localMemory(), nullptr, Place::Local};
}

ValidRange localRange(Warp& warp, uint64_t offset) {
  if (const TaggedArray* array = warp.launch().kernel().localArrays().taggedIn(kLocalWindow + offset))
    return arrayRange(warp, *array, kLocalWindow + offset);
  const Frame* frame = &warp.frame();
  while (frame->caller != nullptr && offset < frame->base) frame = frame->caller;
  return {kLocalWindow + frame->addressableBegin(), frame->end - frame->addressableBegin(), warp.localMemory(), nullptr,
          Place::Local};
}

ValidRange clusterRange(Warp& warp, uint64_t offset) {
  const uint64_t rank = (offset >> kClusterRankShift) - 1;
  const uint64_t within = offset % (uint64_t{1} << kClusterRankShift);
  auto& blocks = warp.block.cluster.blocks();
  if (rank >= blocks.size() || within >= kSharedLimit) return {.place = Place::Shared};
  const Extent extent = warp.block.sharedExtents[within / SharedLayout::kGranule];
  return {kSharedWindow + offset - within + extent.begin, extent.size, blocks[rank].shared() + extent.begin, nullptr,
          Place::Shared};
}

/// Windowed addresses have 32 bits, so one just below a window's start shows up at its end or just before it.
bool isNearWindow(uint64_t address, uint64_t window, uint64_t used) {
  return address - window + kNearMiss < kWindowSize + kNearMiss &&
         static_cast<uint32_t>(address - window + kNearMiss) < used + 2 * kNearMiss;
}

Fault classify(Warp& warp, const AccessShape& shape, uint64_t address) {
  const ValidRange range = findRange(warp, address);
  Fault fault{.kind = FaultKind::OutOfBounds,
              .site = shape.site,
              .access = shape.kind,
              .address = address,
              .size = shape.size,
              .allocation = range.allocation};
  const bool isTagged = warp.launch().kernel().localArrays().taggedIn(address) != nullptr;
  const bool isRemoteShared = range.place == Place::Shared && range.bytes != nullptr;
  if (range.allocation != nullptr) {
    if (range.allocation->kind == MemoryKind::Constant) fault.space = ptx::Space::Const;
    if (range.allocation->isFreed) fault.kind = FaultKind::UseAfterFree;
  } else if (isRemoteShared || isNearWindow(address, kSharedWindow, kSharedLimit)) {
    fault.space = ptx::Space::Shared;
  } else if (isNearWindow(isTagged ? untagged(address) : address, kLocalWindow, warp.frame().end)) {
    fault.space = ptx::Space::Local;
  } else if (isNearWindow(address, kParamWindow, 0)) {
    fault.space = ptx::Space::Param;
  } else {
    fault.kind = FaultKind::InvalidAddress;
    fault.space = shape.space;
  }
  if (fault.kind != FaultKind::InvalidAddress && address % shape.alignment != 0) fault.kind = FaultKind::Misaligned;
  if (range.size != 0 && !permits(range, shape.kind, shape.space)) fault.kind = FaultKind::InvalidAddress;
  return fault;
}

template <class Copy>
void forEachPiece(const ValidRange& range, unsigned lane, uint64_t address, size_t size, Copy copy) {
  for (size_t done = 0; done < size;) {
    const size_t piece = range.place == Place::Local ? std::min(size - done, 4 - (address + done) % 4) : size;
    copy(range.locate(address + done, lane), done, piece);
    done += piece;
  }
}

void load(const ValidRange& range, unsigned lane, uint64_t address, void* data, size_t size) {
  forEachPiece(range, lane, address, size, [&](const std::byte* bytes, size_t at, size_t piece) {
    std::memcpy(static_cast<std::byte*>(data) + at, bytes, piece);
  });
}

}  // namespace

ValidRange findRareRange(Warp& warp, uint64_t address) {
  if (inWindow(address, kLocalWindow)) return localRange(warp, address - kLocalWindow);
  if (inWindow(address, kSharedWindow)) return clusterRange(warp, address - kSharedWindow);
  if (inWindow(address, kParamWindow)) {
    const Launch& launch = warp.launch();
    return {kParamWindow, launch.config().parameters.size(),
            const_cast<std::byte*>(warp.block.grid.constants().parameters()), nullptr, Place::Param};
  }
  const Allocation* allocation = warp.block.memory.near(address);
  return allocation == nullptr ? ValidRange{}
                               : ValidRange{allocation->base, allocation->accessible, allocation->bytes, allocation};
}

bool reportBadAccess(Warp& warp, const AccessShape& shape, unsigned lane, uint64_t address) {
  Fault fault = classify(warp, shape, address);
  fault.lanes = laneBit(lane);
  return warp.report(fault);
}

bool accessLane(Warp& warp, const AccessShape& shape, unsigned lane, uint64_t address, void* data) {
  const ValidRange range = findRange(warp, address);
  const bool loads = shape.kind == AccessKind::Load;
  if (!range.contains(address, shape.size) || address % shape.alignment != 0 ||
      !permits(range, shape.kind, shape.space)) {
    if (loads) std::memset(data, 0, shape.size);
    return reportBadAccess(warp, shape, lane, address);
  }
  const auto perform = [&] {
    if (loads) return load(range, lane, address, data, shape.size);
    forEachPiece(range, lane, address, shape.size, [&](std::byte* bytes, size_t at, size_t piece) {
      std::memcpy(bytes, static_cast<std::byte*>(data) + at, piece);
    });
  };
  if (!shape.site->watchesAccesses) {
    perform();
    return true;
  }
  static constexpr PerLane<uint32_t> kNoOffsets{};
  std::array<PerLane<uint32_t>, 4> values;
  const bool hasValues = !loads && shape.site->wantsValues && shape.size <= 4 * values.size();
  for (uint32_t at = 0; hasValues && at < shape.size; at += 4)
    std::memcpy(&values[at / 4][lane], static_cast<std::byte*>(data) + at, std::min(4U, shape.size - at));
  deliver(warp,
          {shape.site, warp.frame().path, range.allocation, untagged(address), kNoOffsets.data(),
           hasValues ? values.data() : nullptr, laneBit(lane), shape.size, static_cast<uint16_t>(warp.index),
           range.place, shape.kind},
          perform);
  return true;
}

ValidRange Warp::rangeAt(uint64_t address) { return findRange(*this, address); }

void Warp::markWritten(uint64_t address, size_t size) {
  if (const Allocation* allocation = rangeAt(address).allocation; allocation != nullptr && allocation->unwritten != 0)
    allocation->unwritten -= allocation->written->fill(address - allocation->base, size, true);
  if (address - kSharedWindow < kSharedLimit && block.unwrittenShared != 0)
    block.unwrittenShared -= block.writtenShared.fill(address - kSharedWindow, size, true);
}

bool Warp::peek(unsigned lane, uint64_t address, void* data, size_t size) {
  const ValidRange range = rangeAt(address);
  if (!range.contains(address, size)) return false;
  load(range, lane, address, data, size);
  return true;
}

}  // namespace cudaemu::emulator
