// The calls of virtual memory management.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "emulator/host/pages.h"
#include "emulator/memory/address_space.h"
#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/virtual_memory.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;

namespace {

Reservation& reservationAt(uint64_t address, uint64_t size) {
  const auto found = state().reservations.lower_bound(address);
  require(found != state().reservations.end() && size != 0 && (address | size) % kVirtualPageBytes == 0);
  const uint64_t whole = found->second->pages.size() * kVirtualPageBytes;
  require(size <= whole && address - found->first <= whole - size);
  return *found->second;
}

std::byte* mapNothing(void* where, uint64_t size) {
  void* pages = mmap(where, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where == nullptr ? 0 : MAP_FIXED), -1, 0);
  require(pages != MAP_FAILED, cudaErrorMemoryAllocation);
  return static_cast<std::byte*>(pages);
}

void mapAgain(void* pages, uint64_t size, void* where) {
  require(mremap(pages, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, where) != MAP_FAILED, cudaErrorMemoryAllocation);
}

/// Running kernels hold the records of the allocations that are about to change.
void awaitAllWork() {
  for (size_t n = 0; n < Context::all().size(); ++n) waitQuietlyFor(Context::all()[n]->join());
}

bool isMapped(const VirtualPage& page) { return page.physical != nullptr; }

void requireWholeMappings(std::span<const VirtualPage> pages) {
  const VirtualPage& last = pages.back();
  require(
      pages.front().number == 0 && (!isMapped(last) || (last.number + 1) * kVirtualPageBytes == last.physical->size),
      cudaErrorInvalidValue, "the range holds only a part of a mapping");
}

void requireFileDescriptor(CUmemAllocationHandleType type) {
  if (type == CU_MEM_HANDLE_TYPE_FABRIC) giveUp("the program shares memory by a fabric handle; use a file descriptor");
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

std::shared_ptr<PhysicalMemory> physicalOf(CUmemGenericAllocationHandle handle) {
  return find<PhysicalMemory>(reinterpret_cast<void*>(handle), cudaErrorInvalidValue);
}

}  // namespace

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* prop,
                                       CUmemAllocationGranularity_flags option) {
  return call([&] {
    require(prop != nullptr && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    at(granularity) = kVirtualPageBytes;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* prop,
                     unsigned long long flags) {
  return call([&] {
    require(handle != nullptr && size != 0 && size % kVirtualPageBytes == 0 && flags == 0 &&
            at(prop).type == CU_MEM_ALLOCATION_TYPE_PINNED);
    require(prop->location.type != CU_MEM_LOCATION_TYPE_INVALID &&
            (prop->requestedHandleTypes & (CU_MEM_HANDLE_TYPE_WIN32 | CU_MEM_HANDLE_TYPE_WIN32_KMT)) == 0);
    if (prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
      giveUp("cuMemCreate is asked for host memory, which is not supported");
    requireDevice(prop->location.id);
    require(size <= freeDeviceBytes(prop->location.id), cudaErrorMemoryAllocation);
    *handle = std::make_shared<PhysicalMemory>(size, *prop)->retain();
  });
}

CUresult cuMemExportToShareableHandle(void* shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType, unsigned long long flags) {
  return call([&] {
    requireFileDescriptor(handleType);
    const auto physical = physicalOf(handle);
    require(physical->file && flags == 0, cudaErrorInvalidValue, "cuMemCreate was not asked for that type of handle");
    at(static_cast<int*>(shareableHandle)) = dup(physical->file.get());
    physical->isShared = true;
    for (const auto& [base, reservation] : state().reservations) reservation->update();
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* osHandle,
                                        CUmemAllocationHandleType shHandleType) {
  return call([&] {
    requireFileDescriptor(shHandleType);
    SharedFile file(fcntl(static_cast<int>(reinterpret_cast<intptr_t>(osHandle)), F_DUPFD_CLOEXEC, 0));
    const uint64_t pages = file.size() / (kVirtualPageBytes + bytesOfBitsFor(kVirtualPageBytes));
    require(handle != nullptr && pages != 0);
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = shHandleType;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, Context::current().device.ordinal};
    const auto physical = std::make_shared<PhysicalMemory>(pages * kVirtualPageBytes, properties, std::move(file));
    physical->isShared = true;
    *handle = physical->retain();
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
  return call([&] { at(handle) = at(mappedPageAt(reinterpret_cast<uint64_t>(addr))).physical->retain(); });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* prop, CUmemGenericAllocationHandle handle) {
  return call([&] { at(prop) = physicalOf(handle)->properties; });
}

/// `addr` is only a hint.
CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags) {
  return call([&] {
    require(ptr != nullptr && size != 0 && size % kVirtualPageBytes == 0 && std::popcount(alignment) <= 1 &&
            addr % cudaemu::emulator::kPageSize == 0 && flags == 0);
    const uint64_t base = machine().memory.reserve(size, std::max(alignment, kVirtualPageBytes));
    require(base != 0, cudaErrorMemoryAllocation);
    state().reservations.emplace(
        base, std::make_shared<Reservation>(Reservation{base, mapNothing(nullptr, Reservation::mirrorBytesFor(size)),
                                                        std::vector<VirtualPage>(size / kVirtualPageBytes)}));
    *ptr = base;
  });
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size) {
  return call([&] {
    const Reservation& reservation = reservationAt(ptr, size);
    require(size == reservation.pages.size() * kVirtualPageBytes && std::ranges::none_of(reservation.pages, isMapped));
    munmap(reservation.mirror, Reservation::mirrorBytesFor(size));
    state().reservations.erase(ptr);
  });
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return call([&] {
    Reservation& reservation = reservationAt(ptr, size);
    const auto physical = physicalOf(handle);
    require(offset == 0 && size == physical->size, cudaErrorNotSupported, "an allocation can only be mapped whole");
    require(flags == 0 && std::ranges::none_of(reservation.pagesAt(ptr, size), isMapped));
    mapAgain(physical->pages, size, reservation.mirrorOf(ptr));
    mapAgain(physical->bits(), bytesOfBitsFor(size), reservation.bitsOf(ptr));
    ++physical->timesMapped;
    for (uint64_t number = 0; VirtualPage & page : reservation.pagesAt(ptr, size)) page = {physical, {}, number++};
  });
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  return call([&] {
    awaitAllWork();
    Reservation& reservation = reservationAt(ptr, size);
    requireWholeMappings(reservation.pagesAt(ptr, size));
    std::ranges::fill(reservation.pagesAt(ptr, size), VirtualPage{});
    reservation.update();
    mapNothing(reservation.mirrorOf(ptr), size);
    mapNothing(reservation.bitsOf(ptr), bytesOfBitsFor(size));
  });
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc* desc, size_t count) {
  return call([&] {
    awaitAllWork();
    Reservation& reservation = reservationAt(ptr, size);
    require(count != 0 && std::ranges::all_of(reservation.pagesAt(ptr, size), isMapped));
    requireWholeMappings(reservation.pagesAt(ptr, size));
    for (const auto& [location, flags] : listOf(desc, count)) {
      require(location.type != CU_MEM_LOCATION_TYPE_INVALID);
      require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, cudaErrorNotSupported, "only devices can be given access");
      require(location.id >= 0 && location.id < deviceCount());
      require(flags <= CU_MEM_ACCESS_FLAGS_PROT_READ || flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    }
    for (VirtualPage& page : reservation.pagesAt(ptr, size)) {
      for (const CUmemAccessDesc& each : listOf(desc, count)) page.access[each.location.id] = each.flags;
      std::erase_if(page.access, [](const auto& entry) { return entry.second == CU_MEM_ACCESS_FLAGS_PROT_NONE; });
    }
    reservation.update();
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr ptr) {
  return call([&] {
    const auto& access = at(mappedPageAt(ptr)).access;
    const auto found = access.find(at(location).id);
    at(flags) = found == access.end() ? CU_MEM_ACCESS_FLAGS_PROT_NONE : found->second;
  });
}
