#pragma once

#include <cuda.h>

#include <map>
#include <span>
#include <vector>

#include "emulator/memory/allocation.h"
#include "ocelot_like/device/object.h"
#include "ocelot_like/device/shared_file.h"

// Virtual memory management. A reservation has a mirror in the host's address space, into which physical memory is
// mapped in the same places. Each unbroken run of accessible pages is one allocation to the emulator.
// The bits that say which bytes are written follow the bytes, in both, and so all mappings share them too.
namespace cudaemu::device {

using emulator::kVirtualPageBytes;

constexpr uint64_t bytesOfBitsFor(uint64_t bytes) { return bytes / 8; }

/// Shared pages, which `mremap` can show at a second address.
struct PhysicalMemory : Object {
  /// It makes a file of its own, if it is to be shared and is given none.
  PhysicalMemory(uint64_t bytes, const CUmemAllocationProp& wanted, SharedFile imported = SharedFile());
  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;
  ~PhysicalMemory() override;

  void* bits() const { return static_cast<std::byte*>(pages) + size; }

  CUmemGenericAllocationHandle retain() {
    ++references;
    return reinterpret_cast<CUmemGenericAllocationHandle>(publish().value);
  }

  const uint64_t size;
  const CUmemAllocationProp properties;
  const SharedFile file;
  void* const pages;
  bool isShared = false;
  unsigned references = 0;
  unsigned timesMapped = 0;
};

struct VirtualPage {
  std::shared_ptr<PhysicalMemory> physical;
  std::map<int, CUmemAccess_flags> access;  ///< By device; none is `PROT_NONE`.
  uint64_t number = 0;                      ///< Within the physical memory.
};

struct Reservation {
  uint64_t base;
  std::byte* mirror;
  std::vector<VirtualPage> pages;
  std::vector<emulator::Allocation*> runs{};
  bool hasReadOnlyPages = false;

  /// A page more than the bytes lets loads overshoot.
  static uint64_t mirrorBytesFor(uint64_t size) { return size + kVirtualPageBytes + bytesOfBitsFor(size); }
  std::byte* mirrorOf(uint64_t address) const { return mirror + (address - base); }
  std::byte* bitsOf(uint64_t address) const {
    return mirror + (pages.size() + 1) * kVirtualPageBytes + bytesOfBitsFor(address - base);
  }
  std::span<VirtualPage> pagesAt(uint64_t address, uint64_t size) {
    return std::span(pages).subspan((address - base) / kVirtualPageBytes, size / kVirtualPageBytes);
  }

  /// Brings the allocations into line with the pages.
  void update();
};

/// The mapped page that holds the address, or null.
VirtualPage* mappedPageAt(uint64_t address);
/// Whether the range holds a page that is mapped only for reading.
bool isPartlyReadOnly(uint64_t address, uint64_t size);

}  // namespace cudaemu::device
