#pragma once

#include <set>

#include "analysis/checks/races/kernel_notes.h"
#include "analysis/checks/races/screen/sort.h"

namespace cudaemu::analysis {

/// What the screen works out from a kernel's text.
class Sorting {
 public:
  Sorting(const emulator::Kernel& kernel, const KernelNotes& notes);

  Sort sortOf(uint32_t site, bool partsConstants) const {
    return partsConstants || sorts_[site].kind != Sort::Kind::Constant ? sorts_[site] : Sort{Sort::Kind::Weak};
  }
  /// By site: the first that a report could not tell from it, as in an unrolled loop. A page then needs only one site.
  const uint32_t* firstAlike() const { return firstAlike_.data(); }
  bool storesConstants() const { return !constants_.empty(); }
  /// Whether a shared access that cannot race gets its address from data. Transcripts would then seldom repeat.
  bool hasHarmlessLookUps() const { return hasHarmlessLookUps_; }
  /// A builtin, such as `vprintf`, reads memory with no note.
  bool mayCallBuiltin() const { return mayCallBuiltin_; }
  /// What that orders depends on which threads have exited, and a transcript does not say.
  bool hasClusterBarrier() const { return hasClusterBarrier_; }

  /// Whether no thread can learn how the threads were scheduled, except by a race or by reading a clock.
  bool ignoresSchedule() const { return ignoresSchedule_ && !mayCallBuiltin_; }
  /// Whether a barrier of the whole block orders all shared accesses, given that it has no copies under way.
  bool restsAtBarriers() const { return restsAtBarriers_; }

  /// Whether it has strong accesses to global memory, and none of them can race with another.
  bool hasPeacefulAtomics() const { return strongSorts_.size() == 1 && Sort::of(*strongSorts_.begin()).isStrong(); }

 private:
  Sort classify(const ptx::Instruction& instruction, Traits traits, std::optional<int64_t> stored);

  std::vector<Sort> sorts_;                              ///< By site.
  std::vector<std::pair<int64_t, unsigned>> constants_;  ///< With their sizes.
  std::vector<uint32_t> firstAlike_;
  std::set<uint8_t> strongSorts_;
  bool hasHarmlessLookUps_ = false;
  bool mayCallBuiltin_ = false;
  bool hasClusterBarrier_ = false;
  bool ignoresSchedule_ = true;
  bool restsAtBarriers_;
};

}  // namespace cudaemu::analysis
