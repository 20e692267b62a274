#include "ocelot_like/device/virtual_memory.h"

#include "emulator/memory/address_space.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {

void Reservation::update() {
  std::map<uint64_t, uint64_t> wanted;
  for (uint64_t n = 0, start = 0; n < pages.size(); ++n) {
    if (pages[n].access.empty()) {
      start = n + 1;
    } else {
      wanted[base + start * kVirtualPageBytes] += kVirtualPageBytes;
    }
  }
  std::erase_if(runs, [&](emulator::Allocation* run) {
    if (const auto same = wanted.find(run->base); same != wanted.end() && same->second == run->size) {
      wanted.erase(same);
      return false;
    }
    machine().memory.unmap(*run, {caller()});
    return true;
  });
  // Pages may have aliases, so they cannot have a shadow of their own: like variables, they count as written.
  for (const auto& [start, size] : wanted) {
    runs.push_back(&machine().memory.map(start, mirrorOf(start),
                                         {.kind = emulator::MemoryKind::Variable,
                                          .size = size,
                                          .device = pages[(start - base) / kVirtualPageBytes].access.begin()->first,
                                          .origin = {caller()}}));
  }
}

}  // namespace cudaemu::device
