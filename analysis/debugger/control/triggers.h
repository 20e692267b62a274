#pragma once

#include "analysis/debugger/control/control.h"

namespace cudaemu::analysis::debugger {

/// A reason to stop a warp before its next instruction.
struct Hit {
  unsigned lane;
  std::optional<size_t> hidden{};  ///< See `Stop`.
  std::string headline{};          ///< Comes before the frame.
  std::string preface{};           ///< Comes before the focus.
};

/// The breakpoints and watchpoints, as one launch meets them. Callers hold the shared lock, except where said.
class Triggers {
 public:
  Triggers(Shared& shared, const emulator::Launch& launch, KernelNotes& notes)
      : shared_(shared), launch_(launch), notes_(notes) {}

  /// Takes up the user's changes.
  void refresh();
  bool hasBreakpoints() const { return !bySite_.empty(); }
  bool isWatching() const { return isWatching_; }
  /// Whether the instruction has a breakpoint. Needs no lock.
  bool isMarked(const emulator::Site& site) const { return site.id < isMarked_.size() && isMarked_[site.id] != 0; }
  /// False if each breakpoint has a condition that rules out the whole block. Needs no lock.
  bool mayBreakIn(const emulator::BlockView& block);

  /// With `onlyFirstHits`, it passes those that have been hit before.
  std::optional<Hit> checkBreakpoints(emulator::WarpView& warp, const emulator::Site& site, emulator::Mask lanes,
                                      bool onlyFirstHits);
  /// The warp's running split is about to execute the instruction.
  void noteExecution(const emulator::WarpView& warp, const emulator::Site& site);
  /// Looks for what the last instruction has changed.
  std::optional<Hit> checkWatches(emulator::WarpView& warp, const emulator::Site& site);
  /// Accepts what the user or the host has changed.
  void rereadWatches(const Stop& stop);
  /// Says whether watchpoints ended with it.
  bool endBlock(const emulator::BlockView& block);

 private:
  Thread threadOf(emulator::WarpView& warp, unsigned lane, const emulator::Site& site);
  std::optional<Hit> test(unsigned number, Thread& thread, emulator::Mask lanes);

  Shared& shared_;
  const emulator::Launch& launch_;
  KernelNotes& notes_;
  std::multimap<uint32_t, std::pair<unsigned, size_t>> bySite_;  ///< The enabled ones among the kernel's targets.
  std::vector<uint8_t> isMarked_;
  bool isWatching_ = false;
  bool hasReadWatches_ = false;
  std::optional<std::pair<emulator::Dim3, bool>> lastBlock_;  ///< With the answer of `mayBreakIn`.
  struct Execution {
    const emulator::WarpView* warp = nullptr;
    const emulator::Site* site = nullptr;
    emulator::Mask lanes = 0;
  } last_;
};

}  // namespace cudaemu::analysis::debugger
