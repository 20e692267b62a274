#include "analysis/checks/races/shared_shadow.h"

#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::AccessKind;
using emulator::kWarpSize;
using emulator::LanesOf;

/// The threads of a block, and then atomics of each size, which may all share a granule.
constexpr uint32_t kMostThreads = 1024;
constexpr uint32_t kOwners = kMostThreads + 32;

bool isSharedStore(const Access& access) {
  return access.place == emulator::Place::Shared && access.kind != AccessKind::Load;
}

/// Where `base` is within its block's memory. The lanes' offsets count from there.
size_t originOf(const Access& access) { return access.base % (uint64_t{1} << emulator::kClusterRankShift); }

/// Whether all lanes touch consecutive words.
[[gnu::always_inline]] inline bool isDenseWords(const Access& access) {
  return access.size == 4 && isDense(access.offsets, access.lanes, 4);
}

}  // namespace

SharedShadow::SharedShadow(const emulator::Launch& launch, bool mirrors)
    : bytesPerBlock_(
          emulator::roundUp(launch.kernel().shared().dynamicBegin() + launch.config().dynamicSharedBytes, kLineBytes)),
      blocks_(launch.config().cluster.volume()),
      isWritten_(bytesPerBlock_ * blocks_),
      mirror_(mirrors ? isWritten_.size() : 0) {}

void SharedShadow::start() {
  forget();
  std::ranges::fill(isWritten_, 0);
}

void SharedShadow::noteStore(const Access& store, size_t first) {
  const bool mirrors = !mirror_.empty() && store.values != nullptr;
  const size_t origin = first + originOf(store);
  if (isDenseWords(store)) {
    std::fill_n(&isWritten_[origin + store.offsets[0]], kLineBytes, 1);
    if (mirrors) std::memcpy(&mirror_[origin + store.offsets[0]], store.values, kLineBytes);
    return;
  }
  const auto noteParts = [&, isWritten = isWritten_.data(), mirror = mirror_.data()]<unsigned Size>() {
    for (unsigned part = 0; part * Size < store.size; ++part) {
      for (const unsigned lane : LanesOf{store.lanes}) {
        const size_t at = origin + store.offsets[lane] + size_t{part} * Size;
        std::memset(isWritten + at, 1, Size);
        if (mirrors) std::memcpy(mirror + at, &store.values[part][lane], Size);
      }
    }
  };
  if (store.size == 1) return noteParts.operator()<1>();
  if (store.size == 2) return noteParts.operator()<2>();
  if (store.size <= 16 && store.size % 4 == 0) return noteParts.operator()<4>();
  for (const unsigned lane : LanesOf{store.lanes})
    std::memset(&isWritten_[origin + store.offsets[lane]], 1, store.size);
}

void SharedShadow::check(const emulator::BlockView& block, const Access& access, const Record& record,
                         CellChecker& checker) {
  if (!cells_) cells_ = std::make_unique<Cell[]>(isWritten_.size() / kLineBytes);  // NOLINT(*-avoid-c-arrays)
  const uint64_t named = (access.base - emulator::kSharedWindow) >> emulator::kClusterRankShift;
  const size_t rank = named == 0 ? block.rank : named - 1;
  const size_t first = rank * bytesPerBlock_;
  const auto before = [&](unsigned lane, uint32_t offset, uint32_t size) -> const std::byte* {
    const size_t at = originOf(access) + access.offsets[lane] + offset;
    if (std::memchr(&isWritten_[first + at], 0, size) != nullptr) return nullptr;
    return mirror_.empty() ? block.cluster.blocks()[rank].shared() + at : &mirror_[first + at];
  };
  const auto checkPart = [&](uint64_t line, const Record& part) {
    Cell& cell = cells_[first / kLineBytes + line % (emulator::kSharedLimit / kLineBytes)];
    if (cell.epoch != epoch_) cell.clear();
    cell.epoch = epoch_;
    checker.check(cell, {line, nullptr}, part);
  };
  if (access.bulkValues != nullptr) {
    const unsigned lane = emulator::firstLane(access.lanes);
    forEachBulkRecord(access, record, [&](uint32_t offset) { return before(lane, offset, kBulkUnit); }, checkPart);
  } else if (access.values != nullptr && !record.traits.isStrong) {
    const Mask changing = changingLanes(access, [&](unsigned lane) { return before(lane, 0, access.size); });
    forEachRecord(access, record, changing, checkPart);
  } else {
    forEachRecord(access, record, access.lanes, checkPart);
  }
  if (record.traits.writes) noteStore(access, first);
}

/// Whether each lane's granules have no other owner. With `Claims`, they become the lane's.
template <bool Claims>
bool SharedShadow::isPrivate(const Access& access, unsigned granuleShift) {
  const bool isAtomic = access.kind == AccessKind::Atomic || access.kind == AccessKind::Reduction;
  const uint32_t warpOwner = firstOwner_ + (isAtomic ? kMostThreads + access.size : access.warp * kWarpSize);
  if (granuleShift == 2 && !isAtomic && isDenseWords(access)) {
    uint32_t* __restrict owners = &owners_[(originOf(access) + access.offsets[0]) / 4];
    const auto oldest = static_cast<int32_t>(firstOwner_);
    uint32_t clashes = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      clashes |= static_cast<int32_t>(owners[lane]) >= oldest ? owners[lane] ^ (warpOwner + lane) : 0;
      if (Claims) owners[lane] = warpOwner + lane;
    }
    return clashes == 0;
  }
  uint32_t* const owners = owners_.data();
  const uint32_t oldest = firstOwner_;
  uint32_t clashes = 0;
  for (size_t origin = originOf(access), end = origin + access.size; origin < end; origin += 1U << granuleShift) {
    for (const unsigned lane : LanesOf{access.lanes}) {
      uint32_t& owner = owners[(origin + access.offsets[lane]) >> granuleShift];
      const uint32_t own = isAtomic ? warpOwner : warpOwner + lane;
      clashes |= owner >= oldest ? owner ^ own : 0;
      if (Claims) owner = own;
    }
  }
  return clashes == 0;
}

bool SharedShadow::screen(std::span<const Access> interval) {
  uint32_t storeSizes = 0;
  for (const Access& access : interval) storeSizes |= isSharedStore(access) ? access.size : 0;
  if (storeSizes == 0) return true;
  if (blocks_ != 1) return false;
  const auto granuleShift = static_cast<unsigned>(std::countr_zero(storeSizes | 4));
  if (owners_.size() < bytesPerBlock_ >> granuleShift || firstOwner_ > INT32_MAX - 2 * kOwners) {
    owners_.assign(bytesPerBlock_ >> granuleShift, 0);
    firstOwner_ = 0;
  }
  firstOwner_ += kOwners;
  for (const Access& access : interval) {
    if (isSharedStore(access) && !isPrivate<true>(access, granuleShift)) return false;
  }
  for (const Access& access : interval) {
    const bool isLoad = access.place == emulator::Place::Shared && access.kind == AccessKind::Load;
    if (isLoad && !isPrivate<false>(access, granuleShift)) return false;
  }
  for (const Access& access : interval) {
    if (isSharedStore(access)) noteStore(access, 0);
  }
  return true;
}

}  // namespace cudaemu::analysis
