#pragma once

#include "analysis/checks/races/screen/marks.h"
#include "emulator/tool/screen.h"

namespace cudaemu::analysis {

/// A bit for each element of an allocation that one line of a kernel has touched. It is a fraction of the size of
/// their marks, so a scatter or a gather finds it in the cache. It becomes marks only at the end.
class Sieve {
 public:
  /// `listed` is one of the accesses. Their elements are aligned, and their size is a power of two.
  Sieve(const emulator::Allocation& memory, const emulator::Note& listed, SitePair sites);

  bool suits(const emulator::Note& listed, SitePair sites) const {
    return isAlike(listed, sites) && listed.addressOf(emulator::firstLane(listed.lanes)) - base_ < size_;
  }
  bool isTwinOf(const Sieve& other) const { return base_ == other.base_ && isAlike(other.model_, other.sites_); }
  /// It opens once enough notes are in sight to repay its size. Each may stand for several that are to come.
  bool offer(uint64_t weight);
  bool isOpen() const { return !bits_.empty(); }
  // These give whether an element was there already, and such accesses may not meet.
  bool add(const emulator::Note& listed);
  bool absorb(const Sieve& twin);

  /// Calls `visit` with notes that together have all its elements.
  template <class Visit>
  void forEachNote(Visit visit) const {
    constexpr uint32_t kMostRows = 32;
    for (size_t row = 0, rows = 0; row < bits_.size(); row += rows) {
      // A permutation leaves all rows full, and several of those make one of wider elements.
      rows = 1;
      while (rows < kMostRows && row + rows < bits_.size() && (bits_[row] & bits_[row + rows]) == emulator::kAllLanes)
        ++rows;
      emulator::Note note = model_;
      note.address = base_ + row * emulator::kWarpSize * model_.size;
      note.lanes = bits_[row];
      note.size = model_.size * static_cast<uint32_t>(rows);
      note.stride = static_cast<int32_t>(note.size);
      if (note.lanes != 0) visit(note);
    }
  }

 private:
  bool isAlike(const emulator::Note& note, SitePair sites) const {
    return sites == sites_ && note.size == model_.size && note.sort == model_.sort && note.reads() == model_.reads() &&
           note.writes() == model_.writes();
  }
  bool isExclusive() const { return model_.writes() && !Sort::of(model_.sort).mayMeet(Sort::of(model_.sort)); }

  emulator::Note model_;
  SitePair sites_;
  uint64_t base_;
  uint64_t size_;
  uint64_t offers_ = 0;
  std::vector<Mask> bits_;
};

}  // namespace cudaemu::analysis
