#pragma once

#include <chrono>
#include <cstdint>

namespace cudaemu::emulator {

inline int64_t steadyNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace cudaemu::emulator
