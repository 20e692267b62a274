#include "analysis/checks/races/screen/sieve.h"

namespace cudaemu::analysis {

using emulator::kWarpSize;

Sieve::Sieve(const emulator::Allocation& memory, const emulator::Note& listed, SitePair sites)
    : model_(listed),
      sites_(sites),
      base_(memory.base / listed.size * listed.size),
      size_(memory.base + memory.size - base_) {}

bool Sieve::offer(uint64_t weight) {
  constexpr uint64_t kRowsPerOffer = 128;
  const uint64_t rows = size_ / model_.size / kWarpSize + 1;
  if (!isOpen() && (offers_ += weight) > rows / kRowsPerOffer + 1) bits_.resize(rows);
  return isOpen();
}

bool Sieve::add(const emulator::Note& listed) {
  const auto shift = static_cast<unsigned>(std::countr_zero(listed.size));
  const uint64_t start = listed.address - base_;
  const uint32_t* offsets = listed.offsets();
  Mask* const bits = bits_.data();
  Mask repeated = 0;
  const auto addLane = [&](unsigned lane) {
    const uint64_t element = (start + offsets[lane]) >> shift;
    Mask& row = bits[element / kWarpSize];
    repeated |=
        std::exchange(row, row | emulator::laneBit(element % kWarpSize)) & emulator::laneBit(element % kWarpSize);
  };
  if (listed.lanes == emulator::kAllLanes) {
#pragma GCC unroll 8
    for (unsigned lane = 0; lane < kWarpSize; ++lane) addLane(lane);
  } else {
    for (const unsigned lane : emulator::LanesOf{listed.lanes}) addLane(lane);
  }
  return repeated != 0 && isExclusive();
}

bool Sieve::absorb(const Sieve& twin) {
  Mask repeated = 0;
  for (size_t row = 0; row < bits_.size(); ++row) {
    repeated |= bits_[row] & twin.bits_[row];
    bits_[row] |= twin.bits_[row];
  }
  return repeated != 0 && isExclusive();
}

}  // namespace cudaemu::analysis
