// Memory, pools and events that are shared between processes.

#include "ocelot_like/device/ipc.h"

#include <unistd.h>

#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/memory.h"

using namespace cudaemu::api;
using namespace cudaemu::device;

namespace {

template <class Opaque>
void giveHandle(Opaque* to, const IpcHandle& handle) {
  static_assert(sizeof handle <= sizeof *to);
  at(to) = {};
  std::memcpy(to, &handle, sizeof handle);
}

template <class Opaque>
IpcHandle handleIn(const Opaque& opaque) {
  IpcHandle handle{};
  std::memcpy(&handle, &opaque, sizeof handle);
  return handle;
}

const Ownership& ownershipAt(const void* pointer) { return at(ownershipOf(at(allocationAt(pointer)))); }

uint64_t identityOf(Pool& pool) {
  if (pool.identity == 0)
    pool.identity = static_cast<uint64_t>(getpid()) << 40 ^ reinterpret_cast<uint64_t>(pool.handle().value);
  return pool.identity;
}

void requireDescriptor(cudaMemAllocationHandleType type, unsigned flags) {
  if (type == cudaMemHandleTypeFabric) giveUp("the program shares a pool by a fabric handle; use a file descriptor");
  require(type == cudaMemHandleTypePosixFileDescriptor && flags == 0);
}

}  // namespace

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* devPtr) {
  return call([&] {
    const Ownership& ownership = ownershipAt(devPtr);
    require(!ownership.pool && ownership.graphMemory == nullptr, cudaErrorInvalidValue,
            "the memory is a pool's, which cudaMemPoolExportPointer shares");
    giveHandle(handle, exportMemory(*ownership.allocation));
  });
}

cudaError_t cudaIpcOpenMemHandle(void** devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
  return call([&] {
    require(devPtr != nullptr);
    require(flags == cudaIpcMemLazyEnablePeerAccess, cudaErrorInvalidValue,
            "the flags must be cudaIpcMemLazyEnablePeerAccess");
    *devPtr = importMemory(handleIn(handle));
  });
}

cudaError_t cudaIpcCloseMemHandle(void* devPtr) {
  return call([&] { closeImport(devPtr); });
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return call([&] {
    require(event != nullptr);
    giveHandle(handle, exportEvent(*find<Event>(event)));
  });
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return call([&] { at(event) = importEvent(handleIn(handle))->publish(&Context::current()); });
}

// A pointer's own handle says where its bytes are. That of a pool holds only the pool's identity.

cudaError_t cudaMemPoolExportToShareableHandle(void* shareableHandle, cudaMemPool_t memPool,
                                               cudaMemAllocationHandleType handleType, unsigned flags) {
  return call([&] {
    requireDescriptor(handleType, flags);
    const auto pool = find<Pool>(memPool, cudaErrorInvalidValue);
    require((pool->properties.handleTypes & handleType) != 0 && shareableHandle != nullptr);
    const uint64_t identity = identityOf(*pool);
    SharedFile file = SharedFile::make(sizeof identity);
    file.write(0, std::as_bytes(std::span(&identity, 1)));
    *static_cast<int*>(shareableHandle) = file.release();
  });
}

cudaError_t cudaMemPoolImportFromShareableHandle(cudaMemPool_t* memPool, void* shareableHandle,
                                                 cudaMemAllocationHandleType handleType, unsigned flags) {
  return call([&] {
    requireDescriptor(handleType, flags);
    uint64_t identity = 0;
    const auto file = static_cast<int>(reinterpret_cast<intptr_t>(shareableHandle));
    require(pread(file, &identity, sizeof identity, 0) == sizeof identity);
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.handleTypes = handleType;
    properties.location = {cudaMemLocationTypeDevice, Context::current().device.ordinal};
    const auto pool = std::make_shared<Pool>(properties);
    pool->identity = identity;
    at(memPool) = pool->publish();
  });
}

cudaError_t cudaMemPoolExportPointer(cudaMemPoolPtrExportData* exportData, void* ptr) {
  return call([&] {
    const Ownership& ownership = ownershipAt(ptr);
    require(ownership.pool && ownership.pool->properties.handleTypes != cudaMemHandleTypeNone);
    IpcHandle handle = exportMemory(*ownership.allocation);
    handle.pool = identityOf(*ownership.pool);
    giveHandle(exportData, handle);
  });
}

cudaError_t cudaMemPoolImportPointer(void** ptr, cudaMemPool_t memPool, cudaMemPoolPtrExportData* exportData) {
  return call([&] {
    const IpcHandle handle = handleIn(at(exportData));
    require(ptr != nullptr && handle.pool == find<Pool>(memPool, cudaErrorInvalidValue)->identity,
            cudaErrorInvalidValue, "the pointer was exported from another pool");
    *ptr = importMemory(handle);
  });
}
