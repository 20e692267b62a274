#include "ocelot_like/libraries/python/tensor_ranges.h"

#include <algorithm>

#include "emulator/memory/address_space.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::python {
namespace {

using Dimension = TensorRanges::Dimension;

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

std::vector<TensorRanges> TensorRanges::decode(std::span<const uint64_t> words) {
  std::vector<TensorRanges> all;
  while (!words.empty()) {
    TensorRanges& tensor = all.emplace_back(TensorRanges{static_cast<Use>(words[0]),
                                                         reinterpret_cast<const char*>(words[1]),
                                                         words[2],
                                                         words[3],
                                                         {reinterpret_cast<const uint64_t*>(words[4]), words[5]}});
    const uint64_t rank = words[6];
    words = words.subspan(7);
    for (uint64_t n = 0; n < rank; ++n) tensor.dimensions.push_back({words[n], words[rank + n] * tensor.elementBytes});
    words = words.subspan(2 * rank);
  }
  return all;
}

void TensorRanges::addBoxes(std::vector<emulator::Computation::Operand>& operands) const {
  emulator::Allocation* allocation = device::machine().memory.near(address);
  std::vector<Dimension> shape = simplified(dimensions, elementBytes);
  shape.resize(std::max<size_t>(shape.size(), 3), {1, 0});

  std::vector<uint64_t> offsets(std::max<size_t>(starts.size(), 1));
  std::ranges::transform(starts, offsets.begin(), [&](uint64_t start) { return start * elementBytes; });
  for (const auto [size, pitch] : std::span(shape).subspan(3)) {
    for (size_t n = 0, count = offsets.size(); n < count * (size - 1); ++n) offsets.push_back(offsets[n] + pitch);
  }
  std::ranges::sort(offsets);

  const bool isWritten = use != Use::Moved && use != Use::Input;
  const std::string_view input = use == Use::Input || use == Use::Updated ? argument : "";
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

}  // namespace cudaemu::python
