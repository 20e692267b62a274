#include "analysis/profile/requests.h"

#include <algorithm>

#include "emulator/tool/memory.h"

namespace cudaemu::analysis {

using emulator::kWarpSize;
using emulator::LanesOf;
using emulator::Mask;

unsigned countSectors(Mask lanes, uint64_t base, const uint32_t* offsets) {
  std::array<uint32_t, kWarpSize> sectors;
  auto* end = sectors.begin();
  uint32_t highest = 0;
  for (const unsigned lane : LanesOf{lanes}) {
    const auto sector = static_cast<uint32_t>((base % kSectorBytes + offsets[lane]) / kSectorBytes);
    if (sector > highest || std::count(sectors.begin(), end, sector) == 0) *end++ = sector;
    highest = std::max(highest, sector);
  }
  return static_cast<unsigned>(end - sectors.begin());
}

unsigned countBankConflicts(Mask lanes, uint64_t base, const uint32_t* offsets, unsigned size) {
  // Wide elements are aligned, so two of them meet in all their banks or in none.
  const auto shift = static_cast<unsigned>(std::countr_zero(std::max(size, kBankBytes)));
  const unsigned perPass = kWarpSize * kBankBytes >> shift;
  const auto elementOf = [&](unsigned lane) { return (base + offsets[lane]) % emulator::kSharedLimit >> shift; };
  // Of the lanes that want one element, the last to sign stands for all. That needs no branch, and no clearing.
  std::array<uint8_t, emulator::kSharedLimit / kBankBytes> signatures;
  unsigned conflicts = 0;
  for (unsigned first = 0; first < kWarpSize; first += perPass) {
    const LanesOf served{lanes & emulator::kAllLanes >> (kWarpSize - perPass) << first};
    for (const unsigned lane : served) signatures[elementOf(lane)] = static_cast<uint8_t>(lane);
    std::array<uint8_t, kWarpSize> passes{};
    for (const unsigned lane : served) passes[elementOf(lane) & (perPass - 1)] += signatures[elementOf(lane)] == lane;
    conflicts += std::max<unsigned>(std::ranges::max(passes), 1) - 1;
  }
  return conflicts;
}

}  // namespace cudaemu::analysis
