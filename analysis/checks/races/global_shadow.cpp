#include "analysis/checks/races/global_shadow.h"

#include <thread>
#include <utility>

#include "analysis/checks/races/race_log.h"
#include "analysis/shadow/mappings.h"
#include "emulator/tool/code.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::Allocation;

[[gnu::always_inline]] inline void acquire(Cell& cell) {
  while (cell.isLocked.exchange(true, std::memory_order_acquire)) {
    for (unsigned spins = 0; cell.isLocked.load(std::memory_order_relaxed); ++spins)
      spins < 100 ? emulator::relaxCore() : std::this_thread::yield();
  }
}

void release(Cell& cell) { cell.isLocked.store(false, std::memory_order_release); }

template <class Part, unsigned Parts>
Mask lanesThatDiffer(const std::byte* bytes, const Access& store) {
  const auto* before = reinterpret_cast<const Part*>(bytes);
  emulator::PerLane<uint32_t> differences{};
  for (unsigned part = 0; part < Parts; ++part) {
    for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane)
      differences[lane] |= before[lane * Parts + part] ^ static_cast<Part>(store.values[part][lane]);
  }
  return ~lanesAt(differences.data(), 0, 0);
}

/// What a store finds at an address, or null if all of it is unwritten.
const std::byte* definedBytes(const Allocation& allocation, uint64_t address, unsigned size) {
  const uint64_t offset = address - allocation.base;
  const bool isDefined = allocation.unwritten.load(std::memory_order_relaxed) == 0;
  return isDefined || allocation.written->read(offset, size) != 0 ? allocation.bytes + offset : nullptr;
}

/// Takes a full warp of consecutive elements at once where it can, or else goes lane by lane.
Mask changingLanesOf(const Access& store) {
  const Allocation& allocation = *store.allocation;
  if (isDense(store.offsets, store.lanes, store.size)) {
    bool isDefined = allocation.unwritten.load(std::memory_order_relaxed) == 0;
    const uint64_t offset = store.address(0) - allocation.base;
    const uint64_t end = offset + uint64_t{store.size} * emulator::kWarpSize;
    if (!isDefined && allocation.written->find(offset, end, true) == end) return store.lanes;
    isDefined = isDefined || allocation.written->find(offset, end, false) == end;
    const std::byte* bytes = allocation.bytes + offset;
    switch (isDefined ? store.size : 0) {
      case 1: return lanesThatDiffer<uint8_t, 1>(bytes, store);
      case 2: return lanesThatDiffer<uint16_t, 1>(bytes, store);
      case 4: return lanesThatDiffer<uint32_t, 1>(bytes, store);
      case 8: return lanesThatDiffer<uint32_t, 2>(bytes, store);
      case 16: return lanesThatDiffer<uint32_t, 4>(bytes, store);
      default: break;
    }
  }
  return changingLanes(store, [&](unsigned lane) { return definedBytes(allocation, store.address(lane), store.size); });
}

}  // namespace

CellPool::Page CellPool::take() {
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    return std::make_unique<Cell[]>(kPageCells);  // NOLINT(*-avoid-c-arrays)
  }
  Page page = std::move(spare_.back());
  spare_.pop_back();
  return page;
}

void CellPool::giveBack(std::vector<Page>& pages) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(pages, std::back_inserter(spare_));
}

Cell* CellSupply::takeGroup(size_t count) {
  if (rest_.size() < count) rest_ = owner_.addPage();
  for (Cell& cell : rest_.first(count)) cell.clear();
  return std::exchange(rest_, rest_.subspan(count)).data();
}

AllocationShadow::AllocationShadow(const Allocation& memory, bool mayBeWritten)
    : allocation(&memory),
      hasCells(mayBeWritten),
      footprint(memory),
      firstLine_(memory.base / kLineBytes),
      lines_((memory.base + memory.size) / kLineBytes - firstLine_ + 1),
      groupShift_(memory.isSparse ? 1 : 3),
      groups_(lines_ / groupCells() + 1) {}

bool AllocationShadow::isOf(const Allocation* memory) const {
  return allocation == memory && footprint.serial() == memory->serial;
}

bool AllocationShadow::renew() {
  if (firstLine_ != allocation->base / kLineBytes ||
      firstLine_ + lines_ != (allocation->base + allocation->size) / kLineBytes + 1)
    return false;
  for (uint64_t index = 0; index * groupCells() < lines_; ++index) {
    Cell* group = groups_.find(index);
    for (Cell& cell : std::span(group, group == nullptr ? 0 : groupCells())) {
      acquire(cell);
      cell.clear();
      release(cell);
    }
  }
  footprint.renew();
  return true;
}

std::span<Cell> GlobalShadow::addPage() {
  CellPool::Page page = pool_.take();
  const std::scoped_lock lock(mutex_);
  return {pages_.emplace_back(std::move(page)).get(), CellPool::kPageCells};
}

AllocationShadow& GlobalShadow::of(const Allocation& allocation) {
  const std::scoped_lock lock(mutex_);
  AllocationShadow*& shadow = latest_[&allocation];
  if (shadow != nullptr && (shadow->isOf(&allocation) || shadow->renew())) return *shadow;
  const bool mayBeWritten =
      writable_ ? std::ranges::count(*writable_, &allocation) != 0 : allocation.kind != emulator::MemoryKind::Constant;
  shadow = &shadows_.emplace_back(allocation, mayBeWritten);
  return *shadow;
}

AllocationShadow& GlobalChecker::shadowOf(const Allocation* allocation) {
  for (AllocationShadow* shadow : recent_) {
    if (shadow != nullptr && shadow->isOf(allocation)) return *shadow;
  }
  return *(recent_[nextRecent_++ % recent_.size()] = &shadow_.of(*allocation));
}

void GlobalChecker::checkLogged(const Access& load) {
  if (load.allocation->firstMappings.empty()) return checkLoad(load, false);
  forEachFirstMapping(load, [&](const Access& part, bool isAlias) { checkLoad(part, isAlias); });
}

void GlobalChecker::checkLoad(const Access& load, bool isAlias) {
  AllocationShadow& shadow = shadowOf(load.allocation);
  addToJournal(load, causality_.now(load.warp), Touch::Read);
  if (!shadow.hasCells.load(std::memory_order_relaxed)) {
    if (!shadow.hasSkippedReads.load(std::memory_order_relaxed)) shadow.hasSkippedReads = true;
    if (!options_.keepsFootprint) return;
    if (areHalvesDense(load.offsets, load.lanes, load.size)) {
      const uint64_t half = uint64_t{16} * load.size;
      const bool isWhole = load.address(16) == load.address(0) + half;
      shadow.footprint.markDenseRead(load.address(0), isWhole ? 2 * half : half, load.site->id);
      if (!isWhole) shadow.footprint.markDenseRead(load.address(16), half, load.site->id);
      return;
    }
    return forEachPattern(load, load.lanes, [&](uint64_t line, const LanePattern& pattern) {
      shadow.footprint.mark(Touch::Read, line, pattern.bytes(), load.site->id);
    });
  }
  Record record = checker_.recordOf(load, causality_.now(load.warp));
  record.traits.isAlias = isAlias;
  forEachPattern(load, load.lanes, [&](uint64_t line, const LanePattern& pattern) {
    if (options_.keepsFootprint) shadow.footprint.mark(Touch::Read, line, pattern.bytes(), load.site->id);
    Cell& cell = shadow.cell(line, supply_);
    record.pattern = pattern;
    acquire(cell);
    checker_.check(cell, {line, load.allocation}, record);
    release(cell);
  });
}

/// Locks in ascending order, so that two workers never wait for each other.
void GlobalChecker::lock(AllocationShadow& shadow) {
  for (const auto& part : patterns_) locked_.push_back(&shadow.cell(part.first, supply_));
  if (locked_.size() > 1) {
    std::ranges::sort(locked_);
    locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
  }
  for (Cell* cell : locked_) acquire(*cell);
}

Access tensorMapReadOf(const emulator::Synchronisation& event, const Allocation& memory) {
  constexpr uint32_t kMapBytes = 128;
  static constexpr emulator::PerLane<uint32_t> kNoOffsets{};
  const bool hasMbarrier = event.site->mnemonic().space() != ptx::Space::Global;
  return {event.site,
          event.path,
          &memory,
          event.address,
          kNoOffsets.data(),
          nullptr,
          event.lanes,
          kMapBytes,
          static_cast<uint16_t>(event.warp),
          emulator::Place::Global,
          emulator::AccessKind::Load,
          hasMbarrier ? emulator::Completion::Mbarrier : emulator::Completion::BulkGroup,
          event.barrier};
}

void GlobalChecker::checkTensorMap(const Access& read) {
  checkAndLock(read, true);
  unlock();
}

void GlobalChecker::checkAndLock(const Access& access, bool isOfTensorMap) {
  if (access.allocation->firstMappings.empty()) return checkAccess(access, isOfTensorMap, false);
  forEachFirstMapping(access, [&](const Access& part, bool isAlias) {
    unlock();
    checkAccess(part, isOfTensorMap, isAlias);
  });
}

void GlobalChecker::checkAccess(const Access& access, bool isOfTensorMap, bool isAlias) {
  AllocationShadow& shadow = shadowOf(access.allocation);
  const bool writes = access.kind != emulator::AccessKind::Load;
  const bool isStrong = log_.traitsOf(*access.site).isStrong && !isOfTensorMap;
  const Touch touch = touchOf(writes, isStrong, access.site->scope());
  patterns_.clear();
  forEachPattern(access, access.lanes, [&](uint64_t line, const LanePattern& pattern) {
    patterns_.emplace_back(line, pattern);
    if (options_.keepsFootprint) shadow.footprint.mark(touch, line, pattern.bytes(), access.site->id);
  });
  if (!shadow.hasCells.load(std::memory_order_relaxed)) {
    if (writes && options_.checksRaces) shadow.hasCells = true;
    if (!writes) shadow.hasSkippedReads = true;
  }
  const bool hasCells = shadow.hasCells.load(std::memory_order_relaxed);
  if (hasCells) lock(shadow);
  // With no cells, it may still order other memory.
  const bool isPlain = !isStrong && access.completion == emulator::Completion::None;
  Stamp stamp = isPlain ? causality_.now(access.warp) : causality_.access(access);
  stamp.isOfTensorMap = isOfTensorMap;
  addToJournal(access, stamp, touch);
  if (!hasCells) return;

  Record record = checker_.recordOf(access, stamp);
  if (isOfTensorMap) record.traits = Traits{.proxy = ptx::Proxy::TensorMap};
  record.traits.isAlias = isAlias;
  const auto check = [&](uint64_t line, const Record& part) {
    checker_.check(shadow.cell(line, supply_), {line, access.allocation}, part);
  };
  if (access.bulkValues != nullptr) {
    const uint64_t first = access.address(emulator::firstLane(access.lanes));
    const auto before = [&](uint32_t offset) { return definedBytes(*access.allocation, first + offset, kBulkUnit); };
    return forEachBulkRecord(access, record, before, check);
  }
  const Mask changing = access.values != nullptr && !isStrong ? changingLanesOf(access) : access.lanes;
  if (changing != 0 && changing != access.lanes) return forEachRecord(access, record, changing, check);
  if (changing == 0) record = asRepeat(record);
  for (const auto& [line, pattern] : patterns_) {
    record.pattern = pattern;
    check(line, record);
  }
}

void GlobalChecker::unlock() {
  causality_.endAccess();
  for (Cell* cell : locked_) release(*cell);
  locked_.clear();
}

}  // namespace cudaemu::analysis
