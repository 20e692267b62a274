#include "ocelot_like/libraries/common/boxes.h"

#include <algorithm>

#include "emulator/memory/address_space.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::libraries {
namespace {

/// The same bytes in the fewest dimensions, innermost first. The first has a pitch of 1.
std::vector<Dimension> simplified(std::vector<Dimension> dimensions, uint64_t elementBytes) {
  std::ranges::sort(dimensions, {}, &Dimension::pitch);
  std::vector<Dimension> merged{{elementBytes, 1}};
  for (const auto [size, pitch] : dimensions) {
    if (size == 1) continue;
    // That covers a dimension which continues the last, one which is broadcast, and windows that overlap.
    if (Dimension& last = merged.back(); pitch % last.pitch == 0 && pitch <= last.size * last.pitch) {
      last.size += (size - 1) * (pitch / last.pitch);
    } else {
      merged.push_back({size, pitch});
    }
  }
  return merged;
}

}  // namespace

void Slices::addBoxes(std::vector<emulator::Computation::Operand>& operands, bool isWritten,
                      std::string_view input) const {
  emulator::Allocation* allocation = device::machine().memory.near(address);
  std::vector<Dimension> shape = simplified(dimensions, elementBytes);
  shape.resize(std::max<size_t>(shape.size(), 3), {1, 0});

  std::vector<uint64_t> offsets(std::max<size_t>(starts.size(), 1));
  std::ranges::transform(starts, offsets.begin(), [&](uint64_t start) { return start * elementBytes; });
  for (const auto [size, pitch] : std::span(shape).subspan(3)) {
    for (size_t n = 0, count = offsets.size(); n < count * (size - 1); ++n) offsets.push_back(offsets[n] + pitch);
  }
  std::ranges::sort(offsets);

  for (size_t n = 0; n < offsets.size();) {
    const uint64_t begin = offsets[n];
    uint64_t end = begin;
    for (; n < offsets.size() && offsets[n] <= end; ++n) end = offsets[n] + shape[0].size;
    operands.push_back({{allocation->bytesAt(address + begin), allocation, shape[1].pitch, shape[2].pitch},
                        {end - begin, shape[1].size, shape[2].size},
                        isWritten,
                        input});
  }
}

}  // namespace cudaemu::libraries
