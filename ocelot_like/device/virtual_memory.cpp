#include "ocelot_like/device/virtual_memory.h"

#include <algorithm>
#include <ranges>

#include "emulator/memory/address_space.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

bool mayHaveAlias(const VirtualPage& page) { return page.physical && page.physical->timesMapped > 1; }

void findFirstMappings() {
  std::map<std::pair<const PhysicalMemory*, uint64_t>, emulator::Mapping> firsts;
  for (const auto& [base, reservation] : state().reservations | std::views::reverse) {
    std::ranges::sort(reservation->runs, {}, &emulator::Allocation::base);
    for (emulator::Allocation* run : reservation->runs) {
      const std::span<const VirtualPage> pages = reservation->pagesAt(run->base, run->size);
      run->firstMappings.clear();
      if (std::ranges::none_of(pages, mayHaveAlias)) continue;
      for (const VirtualPage& page : pages) {
        const emulator::Mapping own{run, run->base + run->firstMappings.size() * kVirtualPageBytes};
        run->firstMappings.push_back(firsts.try_emplace({page.physical.get(), page.number}, own).first->second);
      }
    }
  }
}

}  // namespace

void Reservation::update() {
  const bool hadAliases = std::ranges::any_of(runs, [](const auto* run) { return !run->firstMappings.empty(); });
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
  if (hadAliases || std::ranges::any_of(pages, mayHaveAlias)) findFirstMappings();
}

}  // namespace cudaemu::device
