#pragma once

#include <unordered_map>

#include "analysis/checks/races/pointer_origins.h"
#include "analysis/checks/races/screen/owners.h"
#include "analysis/checks/races/screen/sieve.h"

namespace cudaemu::analysis {

/// Turns notes into marks, in pages that no other worker sees. If no byte is marked twice, nothing races.
class Marker {
 public:
  struct Settings {
    const emulator::AddressSpace* memory = nullptr;
    const uint32_t* firstAlike = nullptr;  ///< See `Sorting`.
    PointerOrigins::Allocations writable;
    bool findsRaces = true;
    bool keepsOwners = false;                       ///< It is slower, but a thread may then come back to its own bytes.
    uint64_t freeBytes = 0;                         ///< It may take so much memory, and more in proportion to its work.
    uint64_t blocks = 0;                            ///< How many it can expect.
    const std::atomic<bool>* isSolitary = nullptr;  ///< See `LaunchScreen`.
  };

  explicit Marker(PagePool& pool);

  void start(const Settings& settings);
  /// Fetches the marks that it will need, while the access waits for its own data.
  void expect(const emulator::Note& listed) const;
  // They are not empty. They are all of one block, and with owners of one interval. It changes them.
  void take(std::span<emulator::Note> notes);
  void take(std::span<emulator::WordNote> notes);
  void closeInterval() { owners_.closeInterval(); }
  void closeBlock() {
    owners_.closeBlock();
    ++blocks_;
  }
  void take(const Sieve& sieve);
  // These two leave it empty.
  PagePool::Pages takePages();
  std::vector<Sieve> takeSieves();

  /// Work in shared memory too makes pages worth their room.
  void countWork(uint64_t bytes) { work_ += bytes; }
  /// Whether its pages should go to the ledger now. Every worker may hold the same ones, which are merged there.
  bool holdsMuch() const;

  bool hasClash() const { return hasClash_; }
  bool hasMetUnfit() const { return hasMetUnfit_; }
  /// It has met what it cannot judge, or has outgrown its memory.
  bool isOverwhelmed() const;

 private:
  template <bool KeepsOwners>
  class Pen;
  static constexpr size_t kRecent = 4096;

  /// How a note marks its bytes.
  struct Stroke {
    Marks ways;  ///< Each half is all ones or none.
    SitePair sites;
    SitePair halves;
  };

  Stroke strokeOf(const emulator::Note& note) const;
  bool isExclusive(Sort sort) const { return settings_->findsRaces && !sort.mayMeet(sort); }
  bool markWholeWords(const emulator::Note& note, Stroke stroke);
  template <uint32_t Size>
  bool markRow(const emulator::Note& note, Stroke stroke);
  template <bool Reads, bool Writes>
  Mask markElements(const emulator::Note& note, Stroke stroke);
  bool sift(const emulator::Note& note, SitePair sites);
  void markQuickly(emulator::Note& note);
  void mark(emulator::Note& note);
  void fold(emulator::Note* notes, emulator::Note& note, unsigned hashBits);
  std::span<emulator::WordNote> join(std::span<emulator::WordNote> notes) const;
  static size_t slotOf(uint64_t page, uint8_t sort) { return (page + size_t{sort} * 421) % kRecent; }
  [[gnu::always_inline]] MarkedPage& pageOf(uint64_t address, uint8_t sort) {
    MarkedPage* page = recent_[slotOf(address / Patch::kBytes, sort)];
    return page->key == MarkedPage::keyOf(address, sort) ? *page : findPage(address, sort);
  }
  /// The wrong page would do no harm.
  [[gnu::always_inline]] void prefetch(uint64_t address, uint8_t sort) const {
    recent_[slotOf(address / Patch::kBytes, sort)]->prefetch(Patch::wordOf(address));
  }
  [[gnu::cold]] MarkedPage& findPage(uint64_t address, uint8_t sort);

  PagePool& pool_;
  const Settings* settings_ = nullptr;
  bool hasClash_ = false;
  uint64_t work_ = 0;    ///< Roughly, the bytes that its notes have touched.
  uint64_t blocks_ = 0;  ///< That have done that work.
  bool hasMetUnfit_ = false;
  Owners owners_;
  std::vector<Sieve> sieves_;
  PagePool::Pages pages_;
  PagePool::Pages spare_;
  std::unordered_map<MarkedPage::Key, MarkedPage*> byKey_;
  MarkedPage nowhere_;
  std::array<MarkedPage*, kRecent> recent_{};
  uint32_t notesTaken_ = 0;
  std::array<uint32_t, 1024> noteByHash_{};  ///< Each counts from the first note that the marker took.
};

}  // namespace cudaemu::analysis
