#pragma once

#include <mutex>

#include "analysis/checks/races/screen/sort.h"
#include "emulator/tool/host.h"
#include "emulator/tool/memory.h"

namespace cudaemu::analysis {

/// Of one aligned 64 bytes, those that were read and those that were written.
using Marks [[gnu::vector_size(16)]] = uint64_t;
inline constexpr unsigned kReads = 0;
inline constexpr unsigned kWrites = 1;

/// The marks of other threads with which these would race.
inline Marks rivalsOf(Marks marks) { return Marks{marks[kWrites], marks[kReads] | marks[kWrites]}; }
inline uint64_t bytesIn(Marks marks) { return marks[kReads] | marks[kWrites]; }

/// A site that reads in its low half, and one that writes in its high half.
using SitePair = uint64_t;
/// The halves for which `marks` has bytes.
inline SitePair halvesOf(Marks marks) {
  return (marks[kReads] != 0 ? SitePair{UINT32_MAX} : 0) | (marks[kWrites] != 0 ? SitePair{UINT32_MAX} << 32 : 0);
}

/// The marks of one sort in one page of a footprint.
class MarkedPage {
 public:
  /// The page's number, and then the sort.
  using Key = uint64_t;
  static Key keyOf(uint64_t address, uint8_t sort) { return address / Patch::kBytes << 8 | sort; }
  static uint64_t numberIn(Key key) { return key >> 8; }

  /// Without `namesSites`, it may never become a patch of a footprint.
  void start(Key place, const emulator::Allocation* memory, bool namesSites);
  Sort sort() const { return Sort::of(static_cast<uint8_t>(key)); }
  Marks at(uint32_t word) const { return words_[word]; }
  /// Whether the page needs no note of the sites that mark it.
  bool hasOnly(SitePair sites, SitePair halves) const { return ((onlySites_ ^ sites) & halves & named_) == 0; }
  /// For marking.
  [[gnu::always_inline]] std::span<Marks> words(uint32_t first, size_t count) {
    chunks_ |= (uint64_t{2} << (first + count - 1) / kChunkWords) - (uint64_t{1} << first / kChunkWords);
    return {&words_[first], count};
  }
  void prefetch(uint32_t word) const { emulator::prefetch(&words_[word]); }

  /// Gives the marks that were there. `halves` are those of `sites` that mean something.
  [[gnu::always_inline]] Marks mark(uint32_t word, Marks marks, SitePair sites, SitePair halves) {
    const Marks before = std::exchange(words(word, 1)[0], words_[word] | marks);
    if (hasOnly(sites, halves) || (onlySites_ != kManySites && takeSites(sites, halves))) return before;
    SitePair& own = (*sites_)[word];
    own ^= (own ^ sites) & halvesOf(marks & ~before);
    return before;
  }
  bool clashesWith(const MarkedPage& other) const;
  void absorb(const MarkedPage& other);

  /// By way. One that has no marks is empty.
  std::array<Patch, 2> toPatches() const;

  Key key = 0;
  const emulator::Allocation* allocation = nullptr;
  uint64_t exclusive = 0;  ///< All ones if accesses of its sort may not meet.
  uint32_t rank = 0;       ///< Among its worker's pages, by when it was first touched.
  bool hasOwners = false;
  /// By word: a guess at its place among its block's `Owners`.
  std::unique_ptr<std::array<uint32_t, Patch::kWords>> owned;

 private:
  static constexpr uint32_t kChunkWords = Patch::kWords / 64;
  static constexpr SitePair kNoSites = UINT64_MAX;
  static constexpr SitePair kManySites = 0xfffffffe'fffffffe;

  /// The halves of `onlySites_` that some site has taken.
  SitePair usedHalves() const { return halvesOf(Marks{static_cast<uint32_t>(~onlySites_), ~onlySites_ >> 32}); }
  /// False if the page needs sites for each word from now on.
  bool takeSites(SitePair sites, SitePair halves);

  /// Calls `visit(word)` for the words of some chunks, in order.
  template <class Visit>
  static void forEachWord(uint64_t chunks, Visit visit);

  uint64_t chunks_ = 0;  ///< Those that may have marks. A small launch marks few, and the rest need no look.
  SitePair named_ = 0;   ///< All ones or none.
  SitePair onlySites_ = kNoSites;
  std::unique_ptr<std::array<SitePair, Patch::kWords>> sites_;  ///< By word: the last to add to it.
  alignas(64) std::array<Marks, Patch::kWords> words_;
};

/// Pages, used again by launch after launch. They lie in huge pages of the host, since a scatter would otherwise spend
/// its time on missing the TLB. Thread-safe.
class PagePool {
 public:
  using Pages = std::vector<MarkedPage*>;

  PagePool() = default;
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool() { keepOnly(0); }

  /// Adds a few to `pages`.
  void take(Pages& pages);
  void giveBack(Pages& pages);
  // These give most of the room back to the host. No page may be in use.
  void trim(size_t workers);
  void keepOnly(size_t count);

 private:
  static constexpr size_t kSlabBytes = 2 << 20;
  static constexpr size_t kPerSlab = kSlabBytes / sizeof(MarkedPage);
  /// The first slab has small pages, so that a small program stays small. Only its end is used.
  static constexpr size_t kSkipped = kPerSlab - 32;
  struct Free {
    void operator()(MarkedPage* slab) const { std::free(slab); }
  };

  MarkedPage* pageAt(size_t index) const {
    return slabs_[(index + kSkipped) / kPerSlab].get() + (index + kSkipped) % kPerSlab;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<MarkedPage, Free>> slabs_;
  size_t made_ = 0;
  Pages spare_;
};

}  // namespace cudaemu::analysis
