#pragma once

#include <algorithm>

#include "analysis/source/sites.h"

namespace cudaemu::analysis {

/// `__syncthreads()` and its kin, which hold the whole block.
bool isWholeBarrier(const emulator::Site& site);

/// The instructions that lie in a kernel's text on the way from one access to another. They show what the author has
/// put there to order the two. Whether a thread ran them is not known.
class Route {
 public:
  /// If `to` does not follow `from`, the way goes round the innermost loop that holds both, and without one there is
  /// none.
  Route(const emulator::Launch& launch, const DevicePoint& from, const DevicePoint& to);
  /// On from a point to the end of its function, and then from the start of that function.
  static Route around(const emulator::Launch& launch, const DevicePoint& point);

  bool exists() const { return exists_; }
  bool goesRound() const { return goesRound_; }
  /// Whether the text passes from one side of a branch to the other, so that no thread makes both accesses.
  bool crossesBranches() const { return crossesBranches_; }
  /// Whether every way along it passes a barrier of the whole block.
  bool isBarred() const { return isBarred_; }
  /// Whether it calls functions, whose instructions it lacks.
  bool hasGaps() const { return hasGaps_; }

  // These give null if no site fits.

  const emulator::Site* first(auto fits) const { return firstOf(sites_, fits); }
  const emulator::Site* last(auto fits) const { return firstOf(sites_ | std::views::reverse, fits); }
  bool isBefore(const emulator::Site* a, const emulator::Site* b) const {
    return std::ranges::find(sites_, a) < std::ranges::find(sites_, b);
  }

 private:
  Route() = default;
  void add(const emulator::Launch& launch, uint32_t begin, uint32_t end);
  static const emulator::Site* firstOf(auto&& sites, auto fits) {
    const auto found = std::ranges::find_if(sites, [&](const emulator::Site* site) { return fits(*site); });
    return found == sites.end() ? nullptr : *found;
  }

  std::vector<const emulator::Site*> sites_;
  bool exists_ = true;
  bool goesRound_ = false;
  bool crossesBranches_ = false;
  bool isBarred_ = false;
  bool hasGaps_ = false;
};

}  // namespace cudaemu::analysis
