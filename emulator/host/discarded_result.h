#pragma once

#include "emulator/host/host_stack.h"

namespace cudaemu::emulator {

/// Whether the program is sure never to look at the integer that the innermost call returns. It reads the machine code
/// that follows the call, and that of the callers to which a wrapper hands the result on.
bool discardsResult(const HostStack& stack);

}  // namespace cudaemu::emulator
