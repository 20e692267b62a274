#include "ocelot_like/device/virtual_memory.h"

#include "emulator/memory/address_space.h"
#include "ocelot_like/config/configuration.h"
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
  for (const auto& [start, size] : wanted) {
    runs.push_back(&machine().memory.map(start, mirrorOf(start),
                                         {.kind = emulator::MemoryKind::Variable,
                                          .size = size,
                                          .device = pages[(start - base) / kVirtualPageBytes].access.begin()->first,
                                          .origin = {caller()}}));
    if (!configuration().checkInitialization) continue;
    runs.back()->written = std::make_unique<emulator::WrittenBytes>(reinterpret_cast<uint64_t*>(bitsOf(start)));
    runs.back()->unwritten = INT64_MAX / 2;  // Another mapping may change the bits, so the count must never reach 0.
  }
}

}  // namespace cudaemu::device
