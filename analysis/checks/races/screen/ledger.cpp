#include "analysis/checks/races/screen/ledger.h"

namespace cudaemu::analysis {

/// `entries` are in order, and belong to the shard.
bool Ledger::merge(Shard& shard, std::span<Entry> entries, PagePool::Pages& spent) {
  const std::scoped_lock lock(shard.mutex);
  bool isClean = true;
  const ptrdiff_t known = std::ssize(shard.entries);
  for (Entry& entry : entries) {
    const auto end = shard.entries.begin() + known;
    const auto twin = std::ranges::lower_bound(shard.entries.begin(), end, entry.key, {}, &Entry::key);
    if (twin == end || twin->key != entry.key) {
      shard.entries.push_back(entry);
      continue;
    }
    isClean = isClean && (entry.page->exclusive == 0 || !twin->page->clashesWith(*entry.page));
    twin->page->absorb(*entry.page);
    spent.push_back(entry.page);
  }
  std::ranges::inplace_merge(shard.entries, shard.entries.begin() + known, {}, &Entry::key);
  return isClean;
}

bool Ledger::add(PagePool::Pages pages) {
  std::vector<Entry> entries;
  entries.reserve(pages.size());
  for (MarkedPage* page : pages) entries.push_back({page->key, page});
  pages.clear();
  const size_t first = 7 * additions_++;
  const auto turnOf = [&](const Entry& entry) { return (MarkedPage::numberIn(entry.key) + first) % kShards; };
  std::ranges::sort(entries, {}, [&](const Entry& entry) { return turnOf(entry) << 56 | entry.key; });
  bool isClean = true;
  for (auto begin = entries.begin(), end = begin; begin != entries.end(); begin = end) {
    end = std::find_if(begin, entries.end(), [&](const Entry& entry) { return turnOf(entry) != turnOf(*begin); });
    isClean &= merge(shards_[MarkedPage::numberIn(begin->key) % kShards], {begin, end}, pages);
  }
  pool_.giveBack(pages);
  return isClean;
}

bool Ledger::add(std::vector<Sieve> sieves) {
  bool isClean = true;
  for (Sieve& sieve : sieves) {
    const std::scoped_lock lock(sievesMutex_);
    const auto twin = std::ranges::find_if(sieves_, [&](const Sieve& known) { return known.isTwinOf(sieve); });
    twin == sieves_.end() ? sieves_.push_back(std::move(sieve)) : void(isClean &= !twin->absorb(sieve));
  }
  return isClean;
}

bool Ledger::close() {
  for (Shard& shard : shards_) {
    std::ranges::copy(shard.entries, std::back_inserter(entries_));
    shard.entries.clear();
  }
  std::ranges::sort(entries_, {}, &Entry::key);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    for (auto other = entry + 1;
         other != entries_.end() && MarkedPage::numberIn(other->key) == MarkedPage::numberIn(entry->key); ++other) {
      if (!entry->page->sort().mayMeet(other->page->sort()) && entry->page->clashesWith(*other->page)) return false;
    }
  }
  return true;
}

uint64_t Ledger::writtenAt(uint64_t address) const {
  uint64_t bytes = 0;
  for (auto entry = std::ranges::lower_bound(entries_, MarkedPage::keyOf(address, 0), {}, &Entry::key);
       entry != entries_.end() && MarkedPage::numberIn(entry->key) == address / Patch::kBytes; ++entry)
    bytes |= entry->page->at(Patch::wordOf(address))[kWrites];
  return bytes;
}

bool Ledger::hasWeakMarksIn(const emulator::Allocation& memory) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.page->allocation == &memory && !entry.page->sort().isStrong();
  });
}

/// Two operations are reported at the first place where they are found to meet. So the allocations stand as the exact
/// check, which hears of loads late, would come upon them.
std::vector<Touched> Ledger::footprints() const {
  std::vector<std::pair<uint64_t, Touched>> ranked;
  for (const auto& [key, page] : entries_) {
    if (ranked.empty() || ranked.back().second.allocation != page->allocation)
      ranked.push_back({UINT64_MAX, {page->allocation, page->allocation->serial}});
    auto& [rank, touched] = ranked.back();
    for (Patch& patch : page->toPatches()) {
      if (patch.begin == patch.end) continue;
      rank = std::min(rank, uint64_t{isWrite(patch.touch) ? 0U : 1U} << 32 | page->rank);
      touched.add(std::move(patch));
    }
  }
  std::ranges::sort(ranked, {}, [](const auto& each) { return each.first; });
  std::vector<Touched> footprints;
  for (auto& [rank, touched] : ranked) footprints.push_back(std::move(touched));
  return footprints;
}

std::vector<const emulator::Allocation*> Ledger::leaveOutPrivate() {
  std::vector<const emulator::Allocation*> allocations;
  PagePool::Pages pages;
  std::erase_if(entries_, [&](const Entry& entry) {
    const emulator::Allocation* memory = entry.page->allocation;
    if (!memory->isPrivate()) return false;
    if (allocations.empty() || allocations.back() != memory) allocations.push_back(memory);
    pages.push_back(entry.page);
    return true;
  });
  pool_.giveBack(pages);
  return allocations;
}

void Ledger::clear() {
  PagePool::Pages pages;
  pages.reserve(entries_.size());
  for (Entry& entry : entries_) pages.push_back(entry.page);
  entries_.clear();
  pool_.giveBack(pages);
}

}  // namespace cudaemu::analysis
