#pragma once

#include <cstdint>

namespace cudaemu::emulator {

/// The opaque word in shared memory. An arrival returns a copy of it as its state.
struct Mbarrier {
  static constexpr uint64_t kValid = 2;  ///< Neither zeros nor ones pass for it.

  uint64_t tag : 2;
  uint64_t expected : 20;
  uint64_t pending : 20;
  int64_t transactions : 21;
  uint64_t phase : 1;
};
static_assert(sizeof(Mbarrier) == 8);

}  // namespace cudaemu::emulator
