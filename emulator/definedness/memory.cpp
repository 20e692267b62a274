#include "emulator/execution/region.h"

namespace cudaemu::emulator {

void trackDefinedness(Warp& /*warp*/, const Access& /*access*/) {}

}  // namespace cudaemu::emulator
