// Memory, pools and events that are shared between processes.

#include "ocelot_like/device/ipc.h"

#include <fcntl.h>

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
    require(devPtr != nullptr && flags <= cudaIpcMemLazyEnablePeerAccess);
    *devPtr = importMemory(handleIn(handle));
  });
}

cudaError_t cudaIpcCloseMemHandle(void* devPtr) {
  return call([&] { closeImport(devPtr); });
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return call([&] { giveHandle(handle, exportEvent(*find<Event>(event))); });
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return call([&] { at(event) = importEvent(handleIn(handle))->publish(&Context::current()); });
}

// A pointer's own handle says all that an importer needs, so that of its pool carries nothing.

cudaError_t cudaMemPoolExportToShareableHandle(void* shareableHandle, cudaMemPool_t memPool,
                                               cudaMemAllocationHandleType handleType, unsigned flags) {
  return call([&] {
    requireDescriptor(handleType, flags);
    require((find<Pool>(memPool, cudaErrorInvalidValue)->properties.handleTypes & handleType) != 0);
    at(static_cast<int*>(shareableHandle)) = SharedFile::make(0).release();
  });
}

cudaError_t cudaMemPoolImportFromShareableHandle(cudaMemPool_t* memPool, void* shareableHandle,
                                                 cudaMemAllocationHandleType handleType, unsigned flags) {
  return call([&] {
    requireDescriptor(handleType, flags);
    require(fcntl(static_cast<int>(reinterpret_cast<intptr_t>(shareableHandle)), F_GET_SEALS) >= 0);
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.handleTypes = handleType;
    properties.location = {cudaMemLocationTypeDevice, Context::current().device.ordinal};
    at(memPool) = std::make_shared<Pool>(properties)->publish();
  });
}

cudaError_t cudaMemPoolExportPointer(cudaMemPoolPtrExportData* exportData, void* ptr) {
  return call([&] {
    const Ownership& ownership = ownershipAt(ptr);
    require(ownership.pool && ownership.pool->properties.handleTypes != cudaMemHandleTypeNone);
    giveHandle(exportData, exportMemory(*ownership.allocation));
  });
}

cudaError_t cudaMemPoolImportPointer(void** ptr, cudaMemPool_t memPool, cudaMemPoolPtrExportData* exportData) {
  return call([&] {
    require(ptr != nullptr &&
            find<Pool>(memPool, cudaErrorInvalidValue)->properties.handleTypes != cudaMemHandleTypeNone);
    *ptr = importMemory(handleIn(at(exportData)));
  });
}
