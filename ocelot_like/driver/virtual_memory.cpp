// Virtual memory management. A reservation has a mirror in the host's address space, into which physical memory is
// mapped in the same places. Each unbroken run of accessible pages is one allocation to the emulator.

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "emulator/memory/address_space.h"
#include "ocelot_like/driver/api.h"
#include "ocelot_like/model/memory.h"
#include "ocelot_like/model/process.h"

using namespace cudaemu::model;
using namespace cudaemu::driver;
using cudaemu::emulator::Allocation;

namespace {

constexpr uint64_t kPage = 2 << 20;

/// Shared pages, which `mremap` can show at a second address.
struct Physical : Object {
  Physical(uint64_t bytes, const CUmemAllocationProp& wanted)
      : size(bytes),
        properties(wanted),
        pages(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    require(pages != MAP_FAILED, cudaErrorMemoryAllocation);
  }
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() override { munmap(pages, size); }

  CUmemGenericAllocationHandle retain() {
    ++references;
    return reinterpret_cast<CUmemGenericAllocationHandle>(publish().value);
  }

  const uint64_t size;
  const CUmemAllocationProp properties;
  void* const pages;
  unsigned references = 0;
};

struct Page {
  std::shared_ptr<Physical> physical;
  std::map<int, CUmemAccess_flags> access;  ///< By device; none is `PROT_NONE`.
};

struct Reservation {
  uint64_t base;
  std::byte* mirror;
  std::vector<Page> pages;
  std::vector<Allocation*> runs{};

  std::byte* mirrorOf(uint64_t address) const { return mirror + (address - base); }
  std::span<Page> pagesAt(uint64_t address, uint64_t size) {
    return std::span(pages).subspan((address - base) / kPage, size / kPage);
  }

  /// Brings the allocations into line with the pages.
  void update() {
    std::map<uint64_t, uint64_t> wanted;
    for (uint64_t n = 0, start = 0; n < pages.size(); ++n) {
      if (pages[n].access.empty()) {
        start = n + 1;
      } else {
        wanted[base + start * kPage] += kPage;
      }
    }
    std::erase_if(runs, [&](Allocation* run) {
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
                                           {.kind = cudaemu::emulator::MemoryKind::Variable,
                                            .size = size,
                                            .device = pages[(start - base) / kPage].access.begin()->first,
                                            .origin = {caller()}}));
    }
  }
};

using Reservations = std::map<uint64_t, Reservation, std::greater<>>;

Reservation& reservationAt(uint64_t address, uint64_t size) {
  const auto found = immortal<Reservations>().lower_bound(address);
  require(found != immortal<Reservations>().end() && size != 0 && (address | size) % kPage == 0);
  const uint64_t whole = found->second.pages.size() * kPage;
  require(size <= whole && address - found->first <= whole - size);
  return found->second;
}

Page& pageAt(uint64_t address) {
  address -= address % kPage;
  Page& page = reservationAt(address, kPage).pagesAt(address, kPage)[0];
  require(page.physical != nullptr);
  return page;
}

std::byte* mapNothing(void* where, uint64_t size) {
  void* pages = mmap(where, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where == nullptr ? 0 : MAP_FIXED), -1, 0);
  require(pages != MAP_FAILED, cudaErrorMemoryAllocation);
  return static_cast<std::byte*>(pages);
}

/// Running kernels hold the records of the allocations that are about to change.
void awaitAllWork() {
  for (size_t n = 0; n < Context::all().size(); ++n) waitQuietlyFor(Context::all()[n]->join());
}

bool isMapped(const Page& page) { return page.physical != nullptr; }

std::shared_ptr<Physical> physicalOf(CUmemGenericAllocationHandle handle) {
  return find<Physical>(reinterpret_cast<void*>(handle), cudaErrorInvalidValue);
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* prop,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return call([&] {
    require(prop != nullptr);
    at(granularity) = kPage;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* prop,
                     unsigned long long flags) {
  return call([&] {
    require(handle != nullptr && size != 0 && size % kPage == 0 && flags == 0 &&
            at(prop).type == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
      giveUp("cuMemCreate is asked for host memory, which is not supported");
    requireDevice(prop->location.id);
    require(size <= freeDeviceBytes(prop->location.id), cudaErrorMemoryAllocation);
    *handle = std::make_shared<Physical>(size, *prop)->retain();
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call([&] {
    const auto physical = physicalOf(handle);
    require(physical->references != 0);
    if (--physical->references == 0) physical->disown();
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* addr) {
  return call([&] { at(handle) = pageAt(reinterpret_cast<uint64_t>(addr)).physical->retain(); });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* prop, CUmemGenericAllocationHandle handle) {
  return call([&] { at(prop) = physicalOf(handle)->properties; });
}

/// `addr` is only a hint.
CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t alignment, CUdeviceptr /*addr*/,
                             unsigned long long flags) {
  return call([&] {
    require(ptr != nullptr && size != 0 && size % kPage == 0 && std::popcount(alignment) <= 1 && flags == 0);
    const uint64_t base = machine().memory.reserve(size, std::max(alignment, kPage));
    require(base != 0, cudaErrorMemoryAllocation);
    immortal<Reservations>().emplace(
        base, Reservation{base, mapNothing(nullptr, size + kPage), std::vector<Page>(size / kPage)});
    *ptr = base;
  });
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  return call([&] {
    const Reservation& reservation = reservationAt(ptr, size);
    require(size == reservation.pages.size() * kPage && std::ranges::none_of(reservation.pages, isMapped));
    munmap(reservation.mirror, size + kPage);
    immortal<Reservations>().erase(ptr);
  });
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return call([&] {
    Reservation& reservation = reservationAt(ptr, size);
    const auto physical = physicalOf(handle);
    require(offset == 0 && flags == 0 && size <= physical->size &&
            std::ranges::none_of(reservation.pagesAt(ptr, size), isMapped));
    require(mremap(physical->pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, reservation.mirrorOf(ptr)) != MAP_FAILED,
            cudaErrorMemoryAllocation);
    std::ranges::fill(reservation.pagesAt(ptr, size), Page{physical, {}});
  });
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  return call([&] {
    awaitAllWork();
    Reservation& reservation = reservationAt(ptr, size);
    std::ranges::fill(reservation.pagesAt(ptr, size), Page{});
    reservation.update();
    mapNothing(reservation.mirrorOf(ptr), size);
  });
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t count) {
  return call([&] {
    awaitAllWork();
    Reservation& reservation = reservationAt(ptr, size);
    require(count != 0 && std::ranges::all_of(reservation.pagesAt(ptr, size), isMapped));
    for (const CUmemAccessDesc& each : listOf(desc, count)) requireDevice(each.location.id);
    for (Page& page : reservation.pagesAt(ptr, size)) {
      for (const CUmemAccessDesc& each : listOf(desc, count)) page.access[each.location.id] = each.flags;
      std::erase_if(page.access, [](const auto& entry) { return entry.second == CU_MEM_ACCESS_FLAGS_PROT_NONE; });
    }
    reservation.update();
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr ptr) {
  return call([&] {
    const auto& access = pageAt(ptr).access;
    const auto found = access.find(at(location).id);
    at(flags) = found == access.end() ? CU_MEM_ACCESS_FLAGS_PROT_NONE : found->second;
  });
}
