#include "ocelot_like/libraries/python/tensor_ranges.h"

namespace cudaemu::python {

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
  const bool isWritten = use != Use::Moved && use != Use::Input;
  libraries::Slices{address, elementBytes, dimensions, starts}.addBoxes(
      operands, isWritten, use == Use::Input || use == Use::Updated ? argument : "");
}

}  // namespace cudaemu::python
