#pragma once

#include <cstring>
#include <vector>

#include "emulator/tool.h"

namespace cudaemu::emulator {

/// The accesses of a block that its observers have yet to see. Small enough to stay in cache.
class AccessLog {
 public:
  static constexpr size_t kRecords = 1024;
  static constexpr size_t kPlanes = 1024;

  void reserve() {
    records_.resize(kRecords);
    planes_.resize(kPlanes);
  }
  bool hasRoom(size_t planes) const { return recordsUsed_ < kRecords && planesUsed_ + planes <= kPlanes; }
  /// Copies the access, with its offsets and its `valuePlanes` planes of values.
  void append(const Access& access, size_t valuePlanes, bool keepsOffsets) {
    Access& record = records_[recordsUsed_++] = access;
    if (!keepsOffsets) {
      std::memcpy(&planes_[planesUsed_], access.offsets, sizeof planes_[0]);
      record.offsets = planes_[planesUsed_++].data();
    }
    if (valuePlanes != 0) record.values = &planes_[planesUsed_];
    for (size_t n = 0; n < valuePlanes; ++n) planes_[planesUsed_++] = access.values[n];
  }
  std::span<const Access> records() const { return {records_.data(), recordsUsed_}; }
  void clear() { recordsUsed_ = planesUsed_ = 0; }

 private:
  size_t recordsUsed_ = 0;
  size_t planesUsed_ = 0;
  std::vector<Access> records_;
  std::vector<PerLane<uint32_t>> planes_;
};

}  // namespace cudaemu::emulator
