#pragma once

#include "analysis/checks/races/cell.h"

namespace cudaemu::analysis {

/// The shadow of a cluster's shared memory. One worker has it at a time.
class SharedShadow {
 public:
  /// With `mirrors`, it keeps a copy of the values, so that a logged store can be compared with what it replaced.
  SharedShadow(const emulator::Launch& launch, bool mirrors);

  void start();
  /// All that follows is ordered after all that it holds.
  void forget() { ++epoch_; }
  void check(const emulator::BlockView& block, const emulator::Access& access, const Record& record,
             CellChecker& checker);
  /// Takes all the accesses between two barriers at once, if no thread touches a byte that another writes, unless both
  /// are atomics of one size. Otherwise it returns false, and they must be checked one by one.
  bool screen(std::span<const emulator::Access> interval);

 private:
  template <bool Claims>
  bool isPrivate(const emulator::Access& access, unsigned granuleShift);
  void noteStore(const emulator::Access& store, size_t first);

  const size_t bytesPerBlock_;
  const size_t blocks_;
  uint32_t epoch_ = 0;
  std::unique_ptr<Cell[]> cells_;   // NOLINT(*-avoid-c-arrays)
  std::vector<uint8_t> isWritten_;  ///< What an earlier block left behind is no value to repeat.
  std::vector<std::byte> mirror_;
  /// By granule, which is a word or the interval's narrowest store: `firstOwner_` plus the thread that writes it.
  std::vector<uint32_t> owners_;
  uint32_t firstOwner_ = 0;
};

}  // namespace cudaemu::analysis
