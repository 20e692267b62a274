#pragma once

#include <algorithm>

#include "emulator/tool/host.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/tool.h"

// Virtual memory can show a page at several addresses. Shadows know it by the first.

namespace cudaemu::analysis {

inline emulator::Mapping firstMappingOf(const emulator::Allocation& allocation, uint64_t address) {
  if (allocation.firstMappings.empty()) return {&allocation, address};
  const emulator::Mapping page = allocation.firstMappings[(address - allocation.base) / emulator::kVirtualPageBytes];
  return {page.allocation, page.address + address % emulator::kVirtualPageBytes};
}

/// Calls `visit(mapping, offset, size)` for the parts of a range, page by page if any has another mapping.
template <class Visit>
void forEachFirstMapping(const emulator::Allocation& allocation, uint64_t address, uint64_t size, Visit visit) {
  for (uint64_t done = 0, part = size; done < size; done += part) {
    if (!allocation.firstMappings.empty())
      part = std::min(size - done, emulator::kVirtualPageBytes - (address + done) % emulator::kVirtualPageBytes);
    visit(firstMappingOf(allocation, address + done), done, part);
  }
}

/// Calls `visit(part, isAlias)` for the access's share of each page, as if it had gone through the first mapping.
template <class Visit>
void forEachFirstMapping(const emulator::Access& access, Visit visit) {
  const auto pageOf = [](uint64_t address) { return address / emulator::kVirtualPageBytes; };
  for (emulator::Mask rest = access.lanes, lanes = 0; rest != 0; rest &= ~lanes) {
    const uint64_t address = access.address(emulator::firstLane(rest));
    // Only a bulk access can straddle two pages, and that has one lane.
    lanes = 0;
    for (const unsigned lane : emulator::LanesOf{rest})
      lanes |= pageOf(access.address(lane)) == pageOf(address) ? emulator::laneBit(lane) : 0;
    forEachFirstMapping(*access.allocation, address, access.size,
                        [&](emulator::Mapping first, uint64_t offset, uint64_t size) {
                          emulator::Access part = access;
                          part.allocation = first.allocation;
                          part.base += first.address - address;
                          part.lanes = lanes;
                          part.size = static_cast<uint32_t>(size);
                          if (part.bulkValues != nullptr) part.bulkValues += offset;
                          visit(part, first.address != address + offset);
                        });
  }
}

}  // namespace cudaemu::analysis
