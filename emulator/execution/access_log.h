#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "emulator/tool/tool.h"

namespace cudaemu::emulator {

/// The accesses of a block that its observers have yet to see. Small enough to stay in cache.
class AccessLog {
 public:
  using Plane = PerLane<uint32_t>;
  static constexpr size_t kRecords = 1024;
  static constexpr size_t kPlanes = 1024;

  /// Touches none of the room, since clearing it would take longer than a small launch.
  void reserve() {
    records_.reserve(kRecords);
    planes_ = std::make_unique_for_overwrite<Plane[]>(kPlanes);  // NOLINT(*-avoid-c-arrays)
  }
  bool hasRoom(size_t planes) const { return records_.size() < kRecords && planesUsed_ + planes <= kPlanes; }
  /// Copies the access, with its offsets and its `valuePlanes` planes of values.
  void append(const Access& access, size_t valuePlanes, bool keepsOffsets) {
    Access& record = records_.emplace_back(access);
    record.bulkValues = nullptr;
    if (!keepsOffsets) {
      std::memcpy(&planes_[planesUsed_], access.offsets, sizeof planes_[0]);
      record.offsets = planes_[planesUsed_++].data();
    }
    if (valuePlanes != 0) record.values = &planes_[planesUsed_];
    for (size_t n = 0; n < valuePlanes; ++n) planes_[planesUsed_++] = access.values[n];
  }
  std::span<const Access> records() const { return records_; }
  void clear() {
    records_.clear();
    planesUsed_ = 0;
  }

 private:
  size_t planesUsed_ = 0;
  std::vector<Access> records_;
  std::unique_ptr<Plane[]> planes_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace cudaemu::emulator
