#include "analysis/checks/streams/footprint.h"

#include <algorithm>

#include "emulator/tool/memory.h"

namespace cudaemu::analysis {

bool Patch::touches(uint64_t address, unsigned size) const {
  const auto word = static_cast<uint32_t>(address / 64 % kWords);
  if (word < begin || word >= end) return false;
  return bits.empty() || (__atomic_load_n(&bits[word - begin], __ATOMIC_RELAXED) >> address % 64 << (64 - size)) != 0;
}

bool Patch::meets(const Patch& other) const {
  for (uint32_t word = std::max(begin, other.begin); word < std::min(end, other.end); ++word) {
    if ((bitsAt(word) & other.bitsAt(word)) != 0) return true;
  }
  return false;
}

bool Patch::covers(const Patch& other) const {
  if (other.begin < begin || other.end > end) return false;
  if (bits.empty()) return true;
  const std::span own = std::span(&bits[other.begin - begin], other.end - other.begin);
  if (other.bits.empty()) return std::ranges::all_of(own, [](uint64_t word) { return word == ~uint64_t{0}; });
  return std::ranges::equal(own, other.bits) ||
         std::ranges::equal(own, other.bits, [](uint64_t ours, uint64_t theirs) { return (theirs & ~ours) == 0; });
}

void Patch::remove(const Patch& other) {
  widen(begin, end);
  for (uint32_t word = begin; word < end; ++word) bits[word - begin] &= ~other.bitsAt(word);
  trim();
}

void Patch::addEarlier(const Patch& earlier) {
  if (earlier.begin == earlier.end) return;
  widen(earlier.begin, earlier.end);
  for (uint32_t word = earlier.begin; word < earlier.end; ++word) {
    if ((bits[word - begin] & ~earlier.bitsAt(word)) == 0) sites[word - begin] = earlier.siteAt(word);
    bits[word - begin] |= earlier.bitsAt(word);
  }
}

void Patch::widen(uint32_t first, uint32_t last) {
  bits.resize(end - begin, ~uint64_t{0});
  sites.resize(end - begin, onlySite);
  const uint32_t added = begin - std::min(begin, first);
  bits.insert(bits.begin(), added, 0);
  sites.insert(sites.begin(), added, 0);
  begin -= added;
  end = std::max(end, last);
  bits.resize(end - begin);
  sites.resize(end - begin);
}

void Patch::trim() {
  if (bits.empty()) return;
  const uint32_t first = begin;
  while (begin < end && bits[begin - first] == 0) ++begin;
  while (begin < end && bits[end - 1 - first] == 0) --end;
  if (end - begin == bits.size()) return;
  bits = ByWord<uint64_t>(bits.begin() + (begin - first), bits.begin() + (end - first));
  if (!sites.empty()) sites = ByWord<uint32_t>(sites.begin() + (begin - first), sites.begin() + (end - first));
}

void Touched::add(Patch patch) {
  auto place = patches.end();
  while (place != patches.begin() && place[-1].page == patch.page && place[-1].touch >= patch.touch) --place;
  if (place != patches.end() && place->touch == patch.touch) return place->addEarlier(patch);
  patches.insert(place, std::move(patch));
}

Footprint::Footprint(const emulator::Allocation& memory)
    : allocation(&memory),
      serial_(memory.serial),
      base_(memory.base / kLineBytes * kLineBytes),
      end_(emulator::roundUp(memory.base + memory.size, kLineBytes)),
      entries_(slotOf(end_ / Patch::kBytes + 1, Touch::Read)) {}

Footprint::Footprint(Footprint&& other) noexcept
    : allocation(other.allocation),
      serial_(other.serial()),
      base_(other.base_),
      end_(other.end_),
      entries_(std::move(other.entries_)),
      newest_(other.newest_.exchange(nullptr)) {}

Footprint::~Footprint() { clear(); }

void Footprint::clear() {
  for (std::unique_ptr<Entry> entry(newest_.exchange(nullptr)); entry;) entry.reset(entry->older);
}

/// Whether a run of touched bytes ends where the page begins.
bool Footprint::isSweptInto(uint64_t page, Touch touch) const {
  const Entry* before = page * Patch::kBytes > base_ ? entries_.find(slotOf(page - 1, touch)) : nullptr;
  return before != nullptr && before->patch.begin == 0 && before->patch.touches(page * Patch::kBytes - 1, 1);
}

Patch& Footprint::findOrAddPatch(uint64_t word, Touch touch) {
  constexpr std::array<uint64_t, 3> kSmallWidths{kLineBytes / 64, kLineBytes / 64, 32};
  const uint64_t page = word / Patch::kWords;
  for (;;) {
    Entry* const newest = entries_.find(slotOf(page, touch));
    unsigned count = 0;
    for (Entry* entry = newest; entry != nullptr; entry = entry->olderOfPage, ++count) {
      if (entry->holds(word)) return entry->patch;
    }
    const bool isWhole = count >= kSmallWidths.size() || end_ - base_ <= Patch::kBytes || isSweptInto(page, touch);
    const uint64_t width = isWhole ? Patch::kWords : kSmallWidths[count];
    const auto begin = static_cast<uint32_t>(std::max(base_ / 64, word - word % width) - page * Patch::kWords);
    const auto end = static_cast<uint32_t>(std::min(end_ / 64, word - word % width + width) - page * Patch::kWords);
    Patch blank{page, touch, begin, end, Patch::ByWord<uint64_t>(end - begin), Patch::ByWord<uint32_t>(end - begin)};
    if (Entry* added = add(std::move(blank), newest)) return added->patch;
  }
}

Footprint::Entry* Footprint::add(Patch patch, Entry* newest) {
  const uint64_t slot = slotOf(patch.page, patch.touch);
  auto entry = std::make_unique<Entry>(Entry{std::move(patch), newest});
  if (entries_.replace(slot, newest, entry.get()) != entry.get()) return nullptr;
  entry->older = newest_.exchange(entry.get());
  return entry.release();
}

emulator::Site siteAt(const emulator::Kernel& kernel, size_t position) {
  const emulator::Routine* routine = &kernel.routines().front();
  for (const emulator::Routine& next : kernel.routines()) {
    routine = &next;
    if (position < next.code.instructions.size()) break;
    position -= next.code.instructions.size();
  }
  return {routine, &routine->code.instructions[position]};
}

bool Footprint::hasWritten(uint64_t address, unsigned size) const {
  return std::ranges::any_of(kWritingTouches, [&](Touch touch) {
    const Entry* entry = entries_.find(slotOf(address / Patch::kBytes, touch));
    while (entry != nullptr && !entry->patch.touches(address, size)) entry = entry->olderOfPage;
    return entry != nullptr;
  });
}

void Footprint::markRange(Touch touch, uint64_t address, uint64_t size) {
  for (const uint64_t end = address + size; address < end;) {
    const uint64_t page = address / Patch::kBytes;
    const Entry* entry = entries_.find(slotOf(page, touch));
    uint64_t piece = std::min(end - address, kLineBytes - address % kLineBytes);
    if (address % Patch::kBytes == 0 && end - address >= Patch::kBytes && entry == nullptr) {
      add({page, touch}, nullptr);
      piece = Patch::kBytes;
    } else if (entry == nullptr || !entry->patch.bits.empty()) {
      mark(touch, address / kLineBytes, byteRange(address % kLineBytes, static_cast<unsigned>(piece)), 0);
    }
    address += piece;
  }
}

void Footprint::renew() {
  for (Entry* entry = newest_; entry != nullptr; entry = entry->older) {
    for (uint64_t& word : entry->patch.bits) std::atomic_ref(word).store(0, std::memory_order_relaxed);
  }
  serial_ = allocation->serial;
}

Touched Footprint::take() {
  std::vector<std::pair<uint64_t, Entry*>> pages;
  for (Entry* entry = newest_; entry != nullptr; entry = entry->older) {
    const uint64_t slot = slotOf(entry->patch.page, entry->patch.touch);
    if (entries_.find(slot) == entry) pages.emplace_back(slot, entry);
  }
  std::ranges::sort(pages);
  std::vector<Patch> patches;
  patches.reserve(pages.size());
  for (const auto& [slot, newest] : pages) {
    for (const Entry* entry = newest->olderOfPage; entry != nullptr; entry = entry->olderOfPage)
      newest->patch.addEarlier(entry->patch);
    newest->patch.trim();
    if (newest->patch.begin != newest->patch.end) patches.push_back(std::move(newest->patch));
  }
  clear();
  return {allocation, serial(), std::move(patches)};
}

}  // namespace cudaemu::analysis
