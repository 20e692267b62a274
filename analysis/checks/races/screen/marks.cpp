#include "analysis/checks/races/screen/marks.h"

namespace cudaemu::analysis {

template <class Visit>
void MarkedPage::forEachWord(uint64_t chunks, Visit visit) {
  for (; chunks != 0; chunks &= chunks - 1) {
    const uint32_t first = kChunkWords * static_cast<uint32_t>(std::countr_zero(chunks));
#pragma GCC unroll 8
    for (uint32_t n = 0; n < kChunkWords; ++n) visit(first + n);
  }
}

void MarkedPage::start(Key place, const emulator::Allocation* memory, bool namesSites) {
  named_ = namesSites ? UINT64_MAX : 0;
  key = place;
  allocation = memory;
  onlySites_ = kNoSites;
  forEachWord(std::exchange(chunks_, 0), [&](uint32_t word) { words_[word] = Marks{}; });
}

bool MarkedPage::takeSites(SitePair sites, SitePair halves) {
  onlySites_ ^= (onlySites_ ^ sites) & halves & ~usedHalves();
  if (((onlySites_ ^ sites) & halves) == 0) return true;
  if (!sites_) sites_ = std::make_unique<std::array<SitePair, Patch::kWords>>();
  sites_->fill(std::exchange(onlySites_, kManySites));
  return false;
}

bool MarkedPage::clashesWith(const MarkedPage& other) const {
  Marks clashes{};
  forEachWord(chunks_ & other.chunks_, [&](uint32_t word) { clashes |= words_[word] & rivalsOf(other.words_[word]); });
  return bytesIn(clashes) != 0;
}

void MarkedPage::absorb(const MarkedPage& other) {
  const SitePair halves = other.usedHalves();
  if (hasOnly(other.onlySites_, halves) && onlySites_ != kManySites) {
    chunks_ |= other.chunks_;
    forEachWord(other.chunks_, [&](uint32_t word) { words_[word] |= other.words_[word]; });
  } else {
    forEachWord(other.chunks_, [&](uint32_t word) {
      mark(word, other.words_[word], other.onlySites_ == kManySites ? (*other.sites_)[word] : other.onlySites_, halves);
    });
  }
}

std::array<Patch, 2> MarkedPage::toPatches() const {
  Marks all = chunks_ == UINT64_MAX ? ~Marks{} : Marks{};
  Marks any{};
  forEachWord(chunks_, [&](uint32_t word) {
    all &= words_[word];
    any |= words_[word];
  });
  const auto patchOf = [&](unsigned way) {
    Patch patch{numberIn(key), sort().touch(way == kWrites), 0, 0};
    if (any[way] == 0) return patch;
    patch.begin = kChunkWords * static_cast<uint32_t>(std::countr_zero(chunks_));
    patch.end = kChunkWords * static_cast<uint32_t>(std::bit_width(chunks_));
    while (words_[patch.begin][way] == 0) ++patch.begin;
    while (words_[patch.end - 1][way] == 0) --patch.end;
    patch.bits.resize(all[way] == UINT64_MAX ? 0 : patch.end - patch.begin);
    for (size_t n = 0; n < patch.bits.size(); ++n) patch.bits[n] = words_[patch.begin + n][way];
    patch.sites.resize(onlySites_ == kManySites ? patch.end - patch.begin : 0);
    for (size_t n = 0; n < patch.sites.size(); ++n)
      patch.sites[n] = static_cast<uint32_t>((*sites_)[patch.begin + n] >> 32 * way);
    patch.onlySite = static_cast<uint32_t>(onlySites_ >> 32 * way);
    return patch;
  };
  return {patchOf(kReads), patchOf(kWrites)};
}

void PagePool::take(Pages& pages) {
  constexpr size_t kBatch = 8;
  std::unique_lock lock(mutex_);
  for (; !spare_.empty() && pages.size() < kBatch; spare_.pop_back()) pages.push_back(spare_.back());
  if (!pages.empty()) return;
  if (made_ + kSkipped >= slabs_.size() * kPerSlab) {
    void* slab = std::aligned_alloc(kSlabBytes, kSlabBytes);
    if (slab == nullptr) throw std::bad_alloc();
    emulator::allowHugePages(slab, kSlabBytes, !slabs_.empty());
    slabs_.emplace_back(static_cast<MarkedPage*>(slab));
  }
  MarkedPage* place = pageAt(made_++);
  lock.unlock();
  pages.push_back(std::construct_at(place));
}

void PagePool::giveBack(Pages& pages) {
  const std::scoped_lock lock(mutex_);
  spare_.insert(spare_.end(), pages.begin(), pages.end());
  pages.clear();
}

/// In a scatter, each worker has its own copy of every page.
void PagePool::trim(size_t workers) {
  const size_t mostKept = 16 * std::max<size_t>(workers, 2) * kPerSlab - kSkipped;
  if (made_ > mostKept) keepOnly(mostKept);
}

void PagePool::keepOnly(size_t count) {
  while (made_ > count) std::destroy_at(pageAt(--made_));
  slabs_.resize((count + kSkipped) / kPerSlab);
  spare_.clear();
  for (size_t index = count; index-- > 0;) spare_.push_back(pageAt(index));
}

}  // namespace cudaemu::analysis
