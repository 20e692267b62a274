#include "analysis/races/shared_shadow.h"

#include "emulator/execution/cluster.h"
#include "emulator/execution/launch.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::AccessKind;
using emulator::kWarpSize;
using emulator::LanesOf;

constexpr uint32_t kMostThreads = 1024;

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
  for (const unsigned lane : LanesOf{store.lanes}) {
    const size_t at = origin + store.offsets[lane];
    if (store.size == 4) {
      std::fill_n(&isWritten_[at], 4, 1);
      if (mirrors) std::memcpy(&mirror_[at], &store.values[0][lane], 4);
      continue;
    }
    std::fill_n(&isWritten_[at], store.size, 1);
    for (unsigned byte = 0; mirrors && byte < store.size; ++byte)
      mirror_[at + byte] = std::byte{store.valueByte(lane, byte)};
  }
}

void SharedShadow::check(const emulator::Block& block, const Access& access, const Record& record,
                         CellChecker& checker) {
  if (!cells_) cells_ = std::make_unique<Cell[]>(isWritten_.size() / kLineBytes);  // NOLINT(*-avoid-c-arrays)
  const uint64_t named = (access.base - emulator::kSharedWindow) >> emulator::kClusterRankShift;
  const size_t rank = named == 0 ? block.rank : named - 1;
  const size_t first = rank * bytesPerBlock_;
  Mask changing = access.lanes;
  if (access.values != nullptr && !record.traits.isStrong) {
    const std::byte* bytes = mirror_.empty() ? block.cluster.blocks()[rank].shared() : &mirror_[first];
    changing = changingLanes(access, [&](unsigned lane) {
      const size_t at = originOf(access) + access.offsets[lane];
      return std::memchr(&isWritten_[first + at], 0, access.size) == nullptr ? bytes + at : nullptr;
    });
  }
  if (record.traits.writes) noteStore(access, first);
  forEachRecord(access, record, changing, [&](uint64_t line, const Record& part) {
    Cell& cell = cells_[first / kLineBytes + line % (emulator::kSharedLimit / kLineBytes)];
    if (cell.epoch != epoch_) cell.clear();
    cell.epoch = epoch_;
    checker.check(cell, {line, nullptr}, part);
  });
}

/// Whether each lane's words have no other owner. With `Claims`, they become the lane's.
template <bool Claims>
bool SharedShadow::isPrivate(const Access& access) {
  const uint32_t warpOwner = firstOwner_ + access.warp * kWarpSize;
  if (isDenseWords(access)) {
    uint32_t* __restrict owners = &owners_[(originOf(access) + access.offsets[0]) / 4];
    const auto oldest = static_cast<int32_t>(firstOwner_);
    uint32_t clashes = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      clashes |= static_cast<int32_t>(owners[lane]) >= oldest ? owners[lane] ^ (warpOwner + lane) : 0;
      if (Claims) owners[lane] = warpOwner + lane;
    }
    return clashes == 0;
  }
  for (const unsigned lane : LanesOf{access.lanes}) {
    const size_t at = originOf(access) + access.offsets[lane];
    for (size_t word = at / 4; word * 4 < at + access.size; ++word) {
      if (owners_[word] >= firstOwner_ && owners_[word] != warpOwner + lane) return false;
      if (Claims) owners_[word] = warpOwner + lane;
    }
  }
  return true;
}

bool SharedShadow::screen(std::span<const Access> interval) {
  if (std::ranges::none_of(interval, isSharedStore)) return true;
  if (blocks_ != 1) return false;
  if (owners_.empty() || firstOwner_ > INT32_MAX - 2 * kMostThreads) {
    owners_.assign(bytesPerBlock_ / 4, 0);
    firstOwner_ = 0;
  }
  firstOwner_ += kMostThreads;
  for (const Access& access : interval) {
    if (isSharedStore(access) && !isPrivate<true>(access)) return false;
  }
  for (const Access& access : interval) {
    if (access.place == emulator::Place::Shared && access.kind == AccessKind::Load && !isPrivate<false>(access))
      return false;
  }
  for (const Access& access : interval) {
    if (isSharedStore(access)) noteStore(access, 0);
  }
  return true;
}

}  // namespace cudaemu::analysis
