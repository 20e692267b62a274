#pragma once

#include "emulator/tool/launch.h"

namespace cudaemu::emulator {

/// What is the same in every block of a running launch, laid out for the engines.
class GridConstants {
 public:
  explicit GridConstants(const Launch& launch);

  /// Whether a special register is the same for all threads of a launch, so that it can have a slot in the bank.
  static bool isUniform(ptx::SpecialKind kind);

  /// Gives each of the program's launch constants its value. It is needed again if the program changes.
  void fillBank(const Launch& launch);
  const std::byte* bank() const { return bank_.data(); }
  const std::byte* parameters() const { return parameters_.data(); }
  const SharedLayout::ExtentTable& sharedExtents() const { return sharedExtents_; }
  /// `%tid` on one axis, for the lanes of a warp.
  const PerLane<uint32_t>& threadIndices(unsigned warp, unsigned axis) const { return threadIndices_[warp * 3 + axis]; }

 private:
  Buffer bank_;
  Buffer parameters_;
  SharedLayout::ExtentTable sharedExtents_;
  std::vector<PerLane<uint32_t>> threadIndices_;
};

}  // namespace cudaemu::emulator
