#pragma once

#include <vector>

#include "emulator/host/host_range.h"

// Pinned and managed memory can be mapped twice. The program has it at its own address, and the emulator works in the
// *mirror*. So the program's view can be closed while the device runs, and shows which pages the host has touched.

namespace cudaemu::emulator {

/// Asks for mirrors from now on. The child of a `fork` still gets a copy of its own.
void wantMirrors();
/// For pages that have just been claimed. It does nothing unless mirrors are wanted, and there is room.
void addMirror(HostRange pages);
/// Where the emulator finds these bytes. That is the address itself if it has no mirror.
std::byte* mirrorOf(uint64_t address);

/// For each page, whether anything has touched it at this address. All count as touched if the system will not say.
std::vector<bool> touchedPages(HostRange pages);

}  // namespace cudaemu::emulator
