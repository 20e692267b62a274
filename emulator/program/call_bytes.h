#pragma once

#include <cstdint>

namespace cudaemu::emulator {

/// What a call takes of a thread's stack, beside the callee's variables.
inline constexpr uint32_t kCallBytes = 16;

}  // namespace cudaemu::emulator
