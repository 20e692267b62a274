#pragma once

#include "analysis/checks/host/host_history.h"

namespace cudaemu::analysis {

/// Host memory that an unfinished operation may use.
struct Reach {
  HostRange whole;  ///< The allocation, or the pageable bytes.
  HostRange range;
  bool writes = false;
  bool isBorrowed = false;
  bool isGuess = false;  ///< It is a kernel's, whose bytes are known only when it ends.
};

/// Decides which pages are closed to the host. It closes whole allocations as work is submitted, and opens at a fault
/// what nothing in flight uses. Where the budget does not allow a step for each access, it gives a page up, and
/// compares its bytes later. The order's lock guards it.
class WatchedPages {
 public:
  explicit WatchedPages(HostHistory& history) : history_(history) {}

  /// `isNew` says that the program has seldom been here, so that it is watched whatever the budget.
  void begin(const OrderedOperationPtr& step, std::vector<Reach> reaches, bool isNew);
  void end(const OrderedOperationPtr& step, std::span<const Use> uses);
  /// Call it after an instruction's access has gone into the history.
  void afterFault(const emulator::HostAccess& access);
  /// Opens what no operation in flight uses.
  void release();
  void forget(HostRange range);
  /// Opens borrowed memory to the device, until an operation ends.
  void lend(uint64_t address);
  /// Tells the history of the writes to pages that were given up. Call it before the host's knowledge changes.
  void compareSnapshots();

  /// A kernel is about to set a flag. The host, which may be polling at full speed, is watched again until it is set.
  void beforeSignal(const OrderedOperationPtr& step);
  void afterSignal() { --signalsUnderWay_; }

  /// A library's own threads may work on borrowed memory, and cannot be told from the program's.
  void setLibraryCalls(int change);

 private:
  /// Memory that operations in flight may use.
  struct Hold {
    bool isBorrowed = false;
    unsigned unfinished = 0;
    std::map<uint32_t, OrderedOperationPtr> users{};  ///< The last of each chain that has ended.
  };
  struct Snapshot {
    emulator::HostStack writer;
    HostTime time;
    std::vector<std::byte> bytes;
  };
  struct Needs {
    std::vector<emulator::Guard> byPage;
    bool isGuess = false;
  };

  void close(const Reach& reach, bool isAffordable);
  void closeBorrowedAgain();
  Needs needsOf(HostRange pages);
  HostRange wholeAt(uint64_t address) const;
  void openUnusedAround(HostRange page, emulator::Guard guard);
  void giveUp(HostRange page, const emulator::HostAccess& access);
  bool mayDeviceWrite(HostRange range) const;
  void compareSnapshot(uint64_t page, const Snapshot& snapshot);

  HostHistory& history_;
  std::map<OrderedOperationPtr, std::vector<Reach>> unfinished_;
  std::map<HostRange, Hold> holds_;
  std::map<uint64_t, Snapshot> snapshots_;
  std::map<const emulator::Kernel*, unsigned> signalsOf_;
  unsigned freeSteps_ = 0;
  uint64_t pagesToGiveUp_ = 1;
  std::atomic<int> signalsUnderWay_ = 0;
  int libraryCalls_ = 0;
  bool hasLent_ = false;
};

}  // namespace cudaemu::analysis
