#include "ocelot_like/device/virtual_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <ranges>

#include "emulator/memory/address_space.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

bool mayHaveAlias(const VirtualPage& page) { return page.physical && page.physical->timesMapped > 1; }

bool isReadOnly(const VirtualPage& page) {
  const auto onlyReads = [](const auto& entry) { return entry.second == CU_MEM_ACCESS_FLAGS_PROT_READ; };
  return !page.access.empty() && std::ranges::all_of(page.access, onlyReads);
}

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

PhysicalMemory::PhysicalMemory(uint64_t bytes, const CUmemAllocationProp& wanted, SharedFile imported)
    : size(bytes),
      properties(wanted),
      file(imported || (wanted.requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0
               ? std::move(imported)
               : SharedFile::make(size + bytesOfBitsFor(size))),
      pages(mmap(nullptr, size + bytesOfBitsFor(size), PROT_READ | PROT_WRITE,
                 MAP_SHARED | (file ? 0 : MAP_ANONYMOUS) | MAP_NORESERVE, file.get(), 0)) {
  require(pages != MAP_FAILED, cudaErrorMemoryAllocation);
  state().accounts.physicalBytes[properties.location.id] += size;
}

PhysicalMemory::~PhysicalMemory() {
  munmap(pages, size + bytesOfBitsFor(size));
  state().accounts.physicalBytes[properties.location.id] -= size;
}

VirtualPage* mappedPageAt(uint64_t address) {
  const auto found = state().reservations.lower_bound(address);
  if (found == state().reservations.end()) return nullptr;
  std::vector<VirtualPage>& pages = found->second->pages;
  const uint64_t index = (address - found->first) / kVirtualPageBytes;
  return index < pages.size() && pages[index].physical ? &pages[index] : nullptr;
}

bool isPartlyReadOnly(uint64_t address, uint64_t size) {
  for (uint64_t at = address - address % kVirtualPageBytes; at < address + size; at += kVirtualPageBytes) {
    const VirtualPage* page = mappedPageAt(at);
    if (page == nullptr || isReadOnly(*page)) return page != nullptr;
  }
  return false;
}

void Reservation::update() {
  hasReadOnlyPages = std::ranges::any_of(pages, isReadOnly);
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
  for (emulator::Allocation* run : runs)
    run->isShared =
        std::ranges::any_of(pagesAt(run->base, run->size), [](const auto& page) { return page.physical->isShared; });
  if (hadAliases || std::ranges::any_of(pages, mayHaveAlias)) findFirstMappings();
}

}  // namespace cudaemu::device
