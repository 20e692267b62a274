#pragma once

#include "analysis/checks/races/kernel_notes.h"
#include "analysis/checks/races/race_log.h"
#include "analysis/checks/races/shared_checker.h"
#include "emulator/tool/screen.h"

namespace cudaemu::analysis {

/// A synchronisation, as a note of a transcript.
emulator::Note noteOf(const emulator::Synchronisation& event);

/// Plays a block's transcript to the exact check of shared memory, which reports to nobody. It knows no values, so
/// every store counts as a write.
class Replay {
 public:
  Replay(const emulator::Launch& launch, const KernelNotes& kernel, bool findsUnwritten);

  void start(const emulator::BlockView& block, std::span<const uint64_t> written);
  void play(std::span<const emulator::Note> notes);
  void end();

  bool hasFinding() const { return !log_.isEmpty() || scratch_.revision() != 0; }
  bool hasReadUnwritten() const { return hasReadUnwritten_; }
  /// Whether it has just played a barrier of the whole block, with no copy under way.
  bool isAtRest() const { return followsBarrier_ && causality_.hasEndedCopies(); }
  /// A bit for each byte of shared memory.
  std::span<const uint64_t> written() const { return {written_.words(), bytes_ / 64 + 1}; }

 private:
  void playAccess(const emulator::Note& note);
  void playEvent(const emulator::Note& note);

  const emulator::Launch& launch_;
  const KernelNotes& kernel_;
  const bool findsUnwritten_;
  const uint64_t bytes_;
  bool hasReadUnwritten_ = false;
  bool followsBarrier_ = false;
  emulator::WrittenBytes written_;
  Collector scratch_;
  LaunchFindings findings_{scratch_, false};
  RaceLog log_;
  LaunchCausality common_;
  ClusterState cluster_;
  Causality causality_;
  CellChecker cells_;
  SharedChecker shared_;
};

}  // namespace cudaemu::analysis
