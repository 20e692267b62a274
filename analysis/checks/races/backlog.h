#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "emulator/tool/tool.h"

namespace cudaemu::analysis {

/// Copies of accesses, for an interval between barriers that outgrows its block's log.
class Backlog {
 public:
  bool isFull() const { return accesses_.size() >= kMostAccesses; }
  std::span<const emulator::Access> accesses() const { return accesses_; }
  void clear() { accesses_.clear(); }

  void append(const emulator::Access& access) {
    if (lanes_.size() == accesses_.size()) lanes_.push_back(std::make_unique<Lanes>());
    Lanes& own = *lanes_[accesses_.size()];
    emulator::Access& copy = accesses_.emplace_back(access);
    std::copy_n(access.offsets, emulator::kWarpSize, own.offsets.data());
    copy.offsets = own.offsets.data();
    if (access.values == nullptr) return;
    std::copy_n(access.values, (access.size + 3) / 4, own.values.data());
    copy.values = own.values.data();
  }

 private:
  static constexpr size_t kMostAccesses = 1 << 14;

  struct Lanes {
    emulator::PerLane<uint32_t> offsets;
    std::array<emulator::PerLane<uint32_t>, 4> values;
  };

  std::vector<emulator::Access> accesses_;
  std::vector<std::unique_ptr<Lanes>> lanes_;
};

}  // namespace cudaemu::analysis
