#pragma once

#include <algorithm>
#include <utility>

#include "analysis/streams/footprint.h"
#include "emulator/code/image.h"
#include "emulator/scheduling/operation.h"

namespace cudaemu::analysis {

/// Operations are sorted into chains, each in order. By chain: how many of its operations are known to have ended.
using ChainClock = std::vector<uint64_t>;

inline void join(ChainClock& clock, const ChainClock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  std::ranges::transform(other, clock, clock.begin(), std::ranges::max);
}

/// What is remembered of an operation.
struct Step {
  bool isIn(const ChainClock& other) const { return chain < other.size() && clock[chain] <= other[chain]; }
  /// With what gates before it have turned out to follow, so far.
  void addTo(ChainClock& other) const {
    join(other, clock);
    for (const auto& predecessor : unsettled) join(other, predecessor->clock);
  }
  /// Its predecessors must have ended.
  void settle() {
    for (const auto& predecessor : std::exchange(unsettled, {})) join(clock, predecessor->clock);
    isSettled = true;
  }

  ChainClock clock;  ///< Itself included.
  size_t chain = 0;
  emulator::Operation::Kind kind{};
  uint64_t stream = 0;
  uint64_t serial = 0;
  emulator::HostStack caller;
  std::weak_ptr<emulator::Image> image;
  const emulator::Kernel* kernel = nullptr;  ///< Valid while `image` is.
  bool releases = false;
  bool isSettled = true;
  std::vector<std::shared_ptr<Step>> unsettled{};  ///< The predecessors that were not, when it was submitted.
};

using StepPtr = std::shared_ptr<Step>;

struct Use {
  StepPtr step;
  const emulator::Allocation* allocation;
  Patch patch;
};

}  // namespace cudaemu::analysis
