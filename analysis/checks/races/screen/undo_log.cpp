#include "analysis/checks/races/screen/undo_log.h"

#include <cstring>
#include <set>
#include <thread>

#include "analysis/shadow/lines.h"
#include "emulator/tool/host.h"

namespace cudaemu::analysis {

using emulator::Allocation;

namespace {

/// Unwritten bytes may be stale. These are about to be written, and a read first would cost a second page fault.
bool isBlank(std::span<std::byte> bytes) {
  static constexpr std::array<std::byte, emulator::kSavedUnitBytes> kZeros{};
  std::byte zero{};
  return std::atomic_ref(bytes[0]).compare_exchange_strong(zero, zero) &&
         std::memcmp(bytes.data(), kZeros.data(), bytes.size()) == 0;
}

/// Calls `visit(unit)` for each that a write reaches, and that the trial has not saved.
template <class Visit>
void forEachUnsaved(const emulator::Note& write, const Allocation& allocation, uint64_t trial, Visit visit) {
  constexpr uint64_t kUnit = emulator::kSavedUnitBytes;
  const std::atomic<uint64_t>* stamps = allocation.savedIn;
  const auto visitRange = [&, base = allocation.base, size = write.size](uint64_t first, uint64_t last) {
    for (uint64_t unit = (first - base) / kUnit; unit * kUnit < last - base + size; ++unit) {
      if (stamps[unit].load(std::memory_order_acquire) != trial) [[unlikely]]
        visit(unit);
    }
  };
  if (write.stride >= 0 && static_cast<uint64_t>(write.stride) <= kUnit / 4)
    return visitRange(write.addressOf(emulator::firstLane(write.lanes)), write.addressOf(lastLane(write.lanes)));
  for (const unsigned lane : emulator::LanesOf{write.lanes}) visitRange(write.addressOf(lane), write.addressOf(lane));
}

}  // namespace

void SavedUnits::add(Allocation& allocation) {
  constexpr uint64_t kMargin = emulator::kRowSlack / emulator::kSavedUnitBytes + 1;
  auto& stamps = stamps_[&allocation];
  stamps.reset(static_cast<std::atomic<uint64_t>*>(
      std::calloc(allocation.size / emulator::kSavedUnitBytes + 1 + 2 * kMargin, sizeof(uint64_t))));
  if (!stamps) throw std::bad_alloc();
  allocation.savedIn = stamps.get() + kMargin;
}

/// A scatter soon comes to every unit, and from then on its lanes need no test.
bool UndoLog::isWhollySaved(const Allocation& allocation, uint64_t trial) {
  Prefix& prefix = prefixes_[allocation.serial % prefixes_.size()];
  if (prefix.allocation != &allocation) prefix = {&allocation};
  while (prefix.units * kUnit < allocation.size &&
         allocation.savedIn[prefix.units].load(std::memory_order_acquire) == trial)
    ++prefix.units;
  return prefix.units * kUnit >= allocation.size;
}

void UndoLog::save(const emulator::Note& write, const Allocation& allocation, uint64_t trial) {
  if (write.stride == emulator::Note::kListed && isWhollySaved(allocation, trial)) return;
  forEachUnsaved(write, allocation, trial, [&](uint64_t unit) { saveUnit(allocation, unit, trial); });
}

void UndoLog::waive(const emulator::Note& write, const Allocation& allocation, uint64_t trial) {
  constexpr uint64_t kAtOnce = 32;
  forEachUnsaved(write, allocation, trial, [&](uint64_t unit) {
    const uint64_t first = unit / kAtOnce * kAtOnce;
    for (auto& stamp : std::span(allocation.savedIn + first, std::min(kAtOnce, allocation.size / kUnit + 1 - first)))
      stamp.store(trial, std::memory_order_relaxed);
  });
}

/// An odd stamp says that another worker is saving the unit.
[[gnu::noinline]] void UndoLog::saveUnit(const Allocation& allocation, uint64_t unit, uint64_t trial) {
  std::atomic<uint64_t>* stamp = allocation.savedIn + unit;
  if (uint64_t seen = stamp->load(std::memory_order_relaxed);
      seen < trial - 1 && stamp->compare_exchange_strong(seen, trial - 1)) {
    copy(allocation, unit * kUnit);
    stamp->store(trial, std::memory_order_release);
    if (stamp[-1].load(std::memory_order_relaxed) != trial) return;
    for (uint64_t at = kUnit; at < 2 * kUnit; at += 64) emulator::prefetch(allocation.bytes + unit * kUnit + at);
  }
  for (unsigned spins = 0; stamp->load(std::memory_order_acquire) != trial; ++spins)
    spins < 1000 ? emulator::relaxCore() : std::this_thread::yield();
}

void UndoLog::copy(const Allocation& allocation, uint64_t offset) {
  const uint64_t size = std::min(kUnit, allocation.size - offset);
  Saved& saved = saved_.emplace_back(Saved{&allocation, offset, nullptr, kAllWritten});
  if (allocation.unwritten.load(std::memory_order_relaxed) != 0) {
    // What is written in host memory is only a guess.
    if (!isHostVisible(allocation.kind) && allocation.written->find(offset, offset + size, true) == offset + size &&
        isBlank({allocation.bytes + offset, size}))
      return;
    saved.bits = static_cast<uint32_t>(bits_.size());
    Bits& bits = bits_.emplace_back();
    for (uint64_t at = 0; at < size; at += 64) bits[at / 64] = allocation.written->wordFrom(offset + at);
  }
  constexpr size_t kPerChunk = std::tuple_size_v<Chunk>;
  if (copies_ == chunks_.size() * kPerChunk) chunks_.push_back(std::make_unique_for_overwrite<Chunk>());
  Copy& copy = (*chunks_[copies_ / kPerChunk])[copies_ % kPerChunk];
  saved.copy = &copy;
  // The first chunks stay in the cache from one small launch to the next. The others would only crowd it.
  constexpr size_t kCachedChunks = 8;
  if (copies_++ >= kCachedChunks * kPerChunk && size == kUnit)
    return emulator::copyPastCache(&copy, allocation.bytes + offset, kUnit);
  std::memcpy(&copy, allocation.bytes + offset, size);
}

void UndoLog::restore(const std::function<uint64_t(const Allocation&, uint64_t)>& writtenAt) const {
  for (const auto& [allocation, begin, copy, bits] : saved_) {
    for (uint64_t at = 0; at < kUnit && begin + at < allocation->accessible; at += 64) {
      const auto count = static_cast<unsigned>(std::min<uint64_t>(64, allocation->size - begin - at));
      const uint64_t bytes = writtenAt(*allocation, begin + at) & UINT64_MAX >> (64 - count);
      for (uint64_t rest = bytes; rest != 0; rest &= rest - 1) {
        const uint64_t byte = at + static_cast<unsigned>(std::countr_zero(rest));
        allocation->bytes[begin + byte] = copy == nullptr ? std::byte{0} : copy->bytes[byte];
      }
      if (bytes == 0 || !allocation->written) continue;
      const uint64_t before = copy == nullptr ? 0 : bits == kAllWritten ? UINT64_MAX : bits_[bits][at / 64];
      const uint64_t now = allocation->written->read(begin + at, count);
      allocation->unwritten -= allocation->written->write(begin + at, count, (now & ~bytes) | (before & bytes));
    }
  }
  // No stamp matters after its trial, and sparse writes have touched a page of them each.
  std::set<const Allocation*> allocations;
  for (const Saved& saved : saved_) allocations.insert(saved.allocation);
  for (const Allocation* memory : allocations)
    emulator::discardPages(memory->savedIn, memory->size / kUnit * sizeof(uint64_t));
}

void UndoLog::clear(size_t keptBytes) {
  saved_.clear();
  bits_.clear();
  copies_ = 0;
  prefixes_ = {};
  chunks_.resize(std::min(chunks_.size(), keptBytes / sizeof(Chunk)));
}

}  // namespace cudaemu::analysis
