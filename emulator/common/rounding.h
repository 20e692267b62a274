#pragma once

#include <cstdint>

namespace cudaemu::emulator {

enum class Rounding : uint8_t { Nearest, Down, Up, Zero };

}  // namespace cudaemu::emulator
