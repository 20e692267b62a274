#pragma once

#include "emulator/tool/tool.h"

// What one warp's request costs a GPU's memory system. A lane's `size` bytes are aligned, and 16 at most.

namespace cudaemu::analysis {

inline constexpr unsigned kSectorBytes = 32;
inline constexpr unsigned kBankBytes = 4;

/// The distinct 32-byte sectors that it touches.
unsigned countSectors(emulator::Mask lanes, uint64_t base, const uint32_t* offsets);

/// The extra passes that it needs over the 32 banks of 4-byte words. A pass serves all lanes if each takes up to 4
/// bytes, half of them for 8 bytes, and a quarter for 16. Lanes that want the same word share a pass.
unsigned countBankConflicts(emulator::Mask lanes, uint64_t base, const uint32_t* offsets, unsigned size);

}  // namespace cudaemu::analysis
