#include "analysis/profile/requests.h"

#include <algorithm>

namespace cudaemu::analysis {
namespace {

using emulator::kWarpSize;
using emulator::LanesOf;
using emulator::Mask;

constexpr unsigned kSectorBytes = 32;
constexpr unsigned kBanks = 32;

/// A set of up to 32 numbers, in chains by their low bits.
class Chains {
 public:
  /// Gives the new length of the number's chain, or 0 if it was there already.
  unsigned add(uint32_t number, unsigned chain) {
    uint8_t& length = lengths_[chain];
    for (unsigned n = 0; n < length; ++n) {
      if (numbers_[n][chain] == number) return 0;
    }
    numbers_[length][chain] = number;
    return ++length;
  }

 private:
  std::array<uint8_t, 256> lengths_{};
  std::array<std::array<uint32_t, 256>, kWarpSize> numbers_;
};

}  // namespace

unsigned countSectors(Mask lanes, uint64_t base, const uint32_t* offsets) {
  Chains sectors;
  unsigned count = 0;
  for (const unsigned lane : LanesOf{lanes}) {
    const auto sector = static_cast<uint32_t>((base + offsets[lane]) / kSectorBytes);
    count += sectors.add(sector, sector * 0x9e3779b1 >> 24) != 0 ? 1 : 0;
  }
  return count;
}

unsigned countBankConflicts(Mask lanes, uint64_t base, const uint32_t* offsets, unsigned size) {
  // Wide elements are aligned, so two of them meet in all their banks or in none.
  const auto shift = static_cast<unsigned>(std::countr_zero(std::max(size, 4U)));
  const unsigned perPass = kBanks * 4 >> shift;
  unsigned conflicts = 0;
  for (unsigned first = 0; first < kWarpSize; first += perPass) {
    Chains banks;
    unsigned passes = 1;
    for (const unsigned lane : LanesOf{lanes & emulator::kAllLanes >> (kWarpSize - perPass) << first}) {
      const uint32_t element = (static_cast<uint32_t>(base) + offsets[lane]) >> shift;
      passes = std::max(passes, banks.add(element, element & (perPass - 1)));
    }
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace cudaemu::analysis
