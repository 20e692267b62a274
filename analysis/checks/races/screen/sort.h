#pragma once

#include <bit>

#include "analysis/checks/streams/footprint.h"

namespace cudaemu::analysis {

/// Global accesses of one sort are marked together. Those of two sorts may not meet, unless both only read or they
/// `mayMeet`. No order but a thread's own, and `__syncthreads()`, ever excuses a meeting.
struct Sort {
  enum class Kind : uint8_t {
    Weak = 1,  ///< A thread may come back to its own bytes.
    Apart,     ///< Asynchronous, or through another proxy. Not even its own thread may write the same bytes.
    Constant,  ///< Weak stores of one value, which do not race with each other.
    Device,    ///< Strong for the whole device.
    System,
    Unfit,  ///< The rules for it are too fine.
  };
  static constexpr unsigned kDetails = 32;

  Kind kind : 3;
  uint8_t detail : 5 = 0;  ///< The size of a strong element, or the number of a constant.

  static Sort of(uint8_t byte) { return std::bit_cast<Sort>(byte); }
  uint8_t byte() const { return std::bit_cast<uint8_t>(*this); }

  bool isStrong() const { return kind == Kind::Device || kind == Kind::System; }
  bool mayMeet(Sort other) const {
    return detail == other.detail && (isStrong() ? other.isStrong() : kind == Kind::Constant && other.kind == kind);
  }
  Touch touch(bool writes) const {
    return touchOf(writes, isStrong(), kind == Kind::System ? ptx::Scope::Sys : ptx::Scope::Gpu);
  }
};

}  // namespace cudaemu::analysis
