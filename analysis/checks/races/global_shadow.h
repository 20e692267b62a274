#pragma once

#include <deque>

#include "analysis/checks/races/cell.h"
#include "analysis/checks/streams/journal.h"

namespace cudaemu::analysis {

/// Pages of cells, used again by launch after launch. Thread-safe.
class CellPool {
 public:
  static constexpr size_t kPageCells = 256;
  using Page = std::unique_ptr<Cell[]>;  // NOLINT(*-avoid-c-arrays)

  /// Its cells are not cleared.
  Page take();
  void giveBack(std::vector<Page>& pages);

 private:
  std::mutex mutex_;
  std::vector<Page> spare_;
};

class GlobalShadow;

/// Cuts pages into groups of cells for neighbouring lines, so that scattered accesses take little room.
class CellSupply {
 public:
  explicit CellSupply(GlobalShadow& owner) : owner_(owner) {}
  Cell* takeGroup(size_t count);

 private:
  GlobalShadow& owner_;
  std::span<Cell> rest_;
};

/// What one launch has done to one allocation. Thread-safe.
class AllocationShadow {
 public:
  AllocationShadow(const emulator::Allocation& memory, bool mayBeWritten);
  AllocationShadow(const AllocationShadow&) = delete;
  AllocationShadow& operator=(const AllocationShadow&) = delete;

  bool isOf(const emulator::Allocation* memory) const;
  /// The record of a block of the device heap may go to another within a launch. False if that lies elsewhere.
  bool renew();
  Cell& cell(uint64_t line, CellSupply& supply) {
    const uint64_t index = line - firstLine_;
    Cell* group = groups_.find(index >> groupShift_);
    if (group == nullptr) group = groups_.replace(index >> groupShift_, nullptr, supply.takeGroup(groupCells()));
    return group[index & (groupCells() - 1)];
  }

  const emulator::Allocation* const allocation;
  /// False for memory that the launch cannot write, whose reads cannot race within it.
  std::atomic<bool> hasCells;
  std::atomic<bool> hasSkippedReads = false;
  Footprint footprint;

 private:
  size_t groupCells() const { return size_t{1} << groupShift_; }

  const uint64_t firstLine_;
  const uint64_t lines_;
  const unsigned groupShift_;  ///< Larger groups are quicker to fill, but a huge allocation must not waste room.
  PointerTable<Cell> groups_;
};

/// A launch's shadow of global memory. Thread-safe.
class GlobalShadow {
 public:
  using Allocations = std::optional<std::vector<const emulator::Allocation*>>;

  /// Only `writable` allocations get cells; without a list, all do.
  GlobalShadow(CellPool& pool, Allocations writable) : pool_(pool), writable_(std::move(writable)) {}
  ~GlobalShadow() { pool_.giveBack(pages_); }

  std::span<Cell> addPage();
  AllocationShadow& of(const emulator::Allocation& allocation);
  std::deque<AllocationShadow>& all() { return shadows_; }

 private:
  CellPool& pool_;
  Allocations writable_;
  std::mutex mutex_;
  std::vector<CellPool::Page> pages_;
  std::deque<AllocationShadow> shadows_;
  std::unordered_map<const emulator::Allocation*, AllocationShadow*> latest_;
};

/// The copy that `event` tells of reads its map as a whole.
emulator::Access tensorMapReadOf(const emulator::Synchronisation& event, const emulator::Allocation& memory);

/// One block's way into the global shadow.
class GlobalChecker {
 public:
  struct Options {
    bool checksRaces;
    bool keepsFootprint;
    const LaunchCausality& launch;
    Journal::Page* journal;  ///< Null unless the launch is open.
  };

  GlobalChecker(GlobalShadow& shadow, Causality& causality, CellChecker& checker, RaceLog& log, Options options)
      : shadow_(shadow), causality_(causality), checker_(checker), log_(log), options_(options) {}

  /// For a weak load, which may be told late.
  void checkLogged(const emulator::Access& load);
  /// For an access about to be made. Its lines stay locked, so that their values and records change together.
  void checkAndLock(const emulator::Access& access, bool isOfTensorMap = false);
  void unlock();
  void checkTensorMap(const emulator::Access& read);

 private:
  AllocationShadow& shadowOf(const emulator::Allocation* allocation);
  void lock(AllocationShadow& shadow);
  // These take accesses through a first mapping.
  void checkLoad(const emulator::Access& load, bool isAlias);
  void checkAccess(const emulator::Access& access, bool isOfTensorMap, bool isAlias);
  void addToJournal(const emulator::Access& access, const Stamp& stamp, Touch touch) {
    if (options_.journal != nullptr && options_.launch.exposes(*access.allocation))
      options_.journal->add(access, stamp, touch, causality_);
  }

  GlobalShadow& shadow_;
  CellSupply supply_{shadow_};
  Causality& causality_;
  CellChecker& checker_;
  RaceLog& log_;
  Options options_;
  std::array<AllocationShadow*, 8> recent_{};
  size_t nextRecent_ = 0;
  std::vector<std::pair<uint64_t, LanePattern>> patterns_;
  std::vector<Cell*> locked_;
};

}  // namespace cudaemu::analysis
