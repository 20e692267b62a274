#pragma once

#include <span>

#include "analysis/checks/races/screen/sieve.h"

namespace cudaemu::analysis {

/// The marks of all of a launch's workers.
class Ledger {
 public:
  explicit Ledger(PagePool& pool) : pool_(pool) {}

  /// Thread-safe. Gives false if the pages clash with those of the same sort that it has.
  bool add(PagePool::Pages pages);
  /// Likewise. They must come back as marks, by way of `takeSieves`.
  bool add(std::vector<Sieve> sieves);
  std::vector<Sieve> takeSieves() { return std::exchange(sieves_, {}); }
  /// It ends the adding. Gives false if marks of different sorts clash.
  bool close();
  /// Of the aligned 64 bytes at an address.
  uint64_t writtenAt(uint64_t address) const;
  bool hasWeakMarksIn(const emulator::Allocation& memory) const;
  std::vector<Touched> footprints() const;
  /// Drops the marks of private memory, and gives their allocations.
  std::vector<const emulator::Allocation*> leaveOutPrivate();
  void clear();

 private:
  struct Entry {
    MarkedPage::Key key;
    MarkedPage* page;
  };
  /// Workers add at once, and in a scatter they all have the same pages.
  struct alignas(64) Shard {
    std::mutex mutex;
    std::vector<Entry> entries;  ///< In order.
  };
  static constexpr size_t kShards = 16;

  static bool merge(Shard& shard, std::span<Entry> entries, PagePool::Pages& spent);

  std::array<Shard, kShards> shards_;
  std::mutex sievesMutex_;
  std::vector<Sieve> sieves_;
  PagePool& pool_;
  std::atomic<size_t> additions_ = 0;
  std::vector<Entry> entries_;  ///< Once it is closed, all of them, in order.
};

}  // namespace cudaemu::analysis
