// Allocation of every kind, pools, and what the program can ask or advise about a pointer.

#include "ocelot_like/device/memory.h"

#include <algorithm>
#include <cstring>

#include "emulator/common/lanes.h"
#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/modules.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

using namespace cudaemu::device;
using namespace cudaemu::api;
using cudaemu::emulator::Allocation;
using cudaemu::emulator::MemoryKind;

namespace {

void allocateInto(void** pointer, MemoryKind kind, size_t size, unsigned flags = 0) {
  void*& result = at(pointer);
  result = nullptr;
  result = allocate(kind, size, flags);
}

const Allocation& pinnedAt(const void* pointer) {
  Context::current();
  const Allocation& allocation = at(allocationAt(pointer));
  require(allocation.kind == MemoryKind::Pinned || allocation.kind == MemoryKind::Registered);
  return allocation;
}

cudaMemLocation locationOf(int device) {
  return device == cudaCpuDeviceId ? cudaMemLocation{cudaMemLocationTypeHost, 0}
                                   : cudaMemLocation{cudaMemLocationTypeDevice, device};
}

int deviceOf(cudaMemLocation location) {
  if (location.type == cudaMemLocationTypeInvalid) return cudaInvalidDeviceId;
  return location.type == cudaMemLocationTypeDevice ? location.id : cudaCpuDeviceId;
}

cudaMemLocation validated(cudaMemLocation location, cudaError_t ifNoSuchDevice = cudaErrorInvalidDevice) {
  require(location.type > cudaMemLocationTypeInvalid && location.type <= cudaMemLocationTypeHostNumaCurrent);
  if (location.type == cudaMemLocationTypeDevice)
    require(location.id >= 0 && location.id < deviceCount(), ifNoSuchDevice);
  require(location.type != cudaMemLocationTypeHostNuma || location.id == 0);
  return location;
}

void requireValid(const cudaMemPoolProps& properties) {
  const cudaMemLocationType place = properties.location.type;
  const bool isManaged = properties.allocType == cudaMemAllocationTypeManaged;
  if (!isManaged || place != cudaMemLocationTypeNone) validated(properties.location, cudaErrorInvalidValue);
  require(place != cudaMemLocationTypeHostNumaCurrent && (!isManaged || properties.maxSize == 0));
  const bool canBeShared = !isManaged && place != cudaMemLocationTypeHost;
  const unsigned handleTypes = canBeShared ? cudaMemHandleTypePosixFileDescriptor | cudaMemHandleTypeFabric : 0;
  require((properties.handleTypes & ~handleTypes) == 0);
}

std::shared_ptr<Pool> poolOf(cudaMemPool_t handle) { return find<Pool>(handle, cudaErrorInvalidValue); }

/// For the calls on a pool itself, which are all unsafe beside a capture.
std::shared_ptr<Pool> uncapturedPoolOf(cudaMemPool_t handle) {
  Capture::requireNoneForbids();
  return poolOf(handle);
}

bool isReusePolicy(cudaMemPoolAttr attribute) {
  return attribute >= cudaMemPoolReuseFollowEventDependencies && attribute <= cudaMemPoolReuseAllowInternalDependencies;
}

/// For a call that moves nothing here. It still orders the legacy stream with the others, and no graph can hold it.
void takePlaceIn(Stream& stream) {
  stream.requireNoCapture();
  stream.enqueue(NoWork{});
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return call([&] { allocateInto(devPtr, MemoryKind::Device, size); });
}

cudaError_t cudaMallocPitch(void** devPtr, size_t* pitch, size_t width, size_t height) {
  return call([&] {
    size_t size = 0;
    at(pitch) = cudaemu::emulator::roundUp(width, kPitchAlignment);
    require(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &size), cudaErrorMemoryAllocation);
    allocateInto(devPtr, MemoryKind::Device, size);
    if (Allocation* rows = allocationAt(*devPtr)) {
      rows->pitch = *pitch;
      rows->rowBytes = width;
    }
  });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* pitchedDevPtr, cudaExtent extent) {
  return call([&] {
    size_t rows = 0;
    require(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
    at(pitchedDevPtr) = {nullptr, 0, extent.width, extent.height};
    check(cudaMallocPitch(&pitchedDevPtr->ptr, &pitchedDevPtr->pitch, extent.width, rows));
  });
}

cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned flags) {
  return call([&] {
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost);
    require(size != 0 || !thisThread().call.isDriver());
    allocateInto(devPtr, MemoryKind::Managed, size, flags);
  });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return call([&] { allocateInto(ptr, MemoryKind::Pinned, size); });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return call([&] {
    require(flags < 2 * cudaHostAllocWriteCombined);
    allocateInto(pHost, MemoryKind::Pinned, size, flags);
  });
}

cudaError_t cudaFree(void* devPtr) {
  return call([&] { release(devPtr); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return call([&] { release(ptr, true); });
}

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned flags) {
  return call([&] {
    require(ptr != nullptr && flags < 2 * cudaHostRegisterReadOnly);
    registerHost(ptr, size, flags);
  });
}

cudaError_t cudaHostUnregister(void* ptr) {
  return call([&] { unregisterHost(ptr); });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return call([&] {
    require(flags == 0);
    pinnedAt(pHost);
    at(pDevice) = pHost;
  });
}

cudaError_t cudaHostGetFlags(unsigned* pFlags, void* pHost) {
  return call([&] { at(pFlags) = pinnedAt(pHost).flags | cudaHostAllocMapped; });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    setIfAsked(free, freeDeviceBytes(Context::current().device.ordinal));
    setIfAsked(total, gpu().memoryBytes());
  });
}

cudaError_t cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  return call([&] { at(devPtr) = reinterpret_cast<void*>(findSymbol(symbol).base); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return call([&] { at(size) = findSymbol(symbol).size; });
}

/// Leaves the reserved fields alone, as CUDA 12's structure has none.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return call([&] {
    const Allocation* allocation = allocationAt(ptr);
    const bool isOnHost = allocation == nullptr || isHostVisible(allocation->kind);
    at(attributes).type = isOnHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    if (allocation == nullptr) attributes->type = cudaMemoryTypeUnregistered;
    if (allocation != nullptr && allocation->kind == MemoryKind::Managed) attributes->type = cudaMemoryTypeManaged;
    attributes->device = allocation == nullptr ? cudaInvalidDeviceId : allocation->device;
    attributes->devicePointer = allocation == nullptr ? nullptr : const_cast<void*>(ptr);
    attributes->hostPointer = isOnHost ? const_cast<void*>(ptr) : nullptr;
  });
}

cudaError_t cudaMemPrefetchAsync_v2(const void* pointer, size_t count, cudaMemLocation location, unsigned flags,
                                    cudaStream_t stream) {
  return call([&] {
    require(flags == 0);
    const auto queue = Stream::of(stream);
    adviceFor(pointer, count).lastPrefetch = validated(location);
    takePlaceIn(*queue);
  });
}

cudaError_t cudaMemPrefetchAsync_v1(const void* pointer, size_t count, int device, cudaStream_t stream) {
  return cudaMemPrefetchAsync_v2(pointer, count, locationOf(device), 0, stream);
}

cudaError_t cudaMemPrefetchBatchAsync(void** dptrs, size_t* sizes, size_t count, cudaMemLocation* prefetchLocs,
                                      size_t* prefetchLocIdxs, size_t numPrefetchLocs, unsigned long long flags,
                                      cudaStream_t stream) {
  return call([&] {
    const auto starts = listOf(prefetchLocIdxs, numPrefetchLocs);
    require(flags == 0 && count != 0 && !starts.empty() && starts[0] == 0 && std::ranges::is_sorted(starts));
    for (size_t n = 0; n < count; ++n) {
      const auto group = static_cast<size_t>(std::ranges::upper_bound(starts, n) - starts.begin() - 1);
      check(cudaMemPrefetchAsync_v2(listOf(dptrs, count)[n], listOf(sizes, count)[n],
                                    listOf(prefetchLocs, numPrefetchLocs)[group], 0, stream));
    }
  });
}

/// What is discarded may read as anything, and so as what it was.
cudaError_t cudaMemDiscardBatchAsync(void** dptrs, size_t* sizes, size_t count, unsigned long long flags,
                                     cudaStream_t stream) {
  return call([&] {
    require(flags == 0 && count != 0 && Stream::of(stream)->kind != Stream::Kind::Legacy);
    for (size_t n = 0; n < count; ++n) adviceFor(listOf(dptrs, count)[n], listOf(sizes, count)[n]);
    takePlaceIn(*Stream::of(stream));
  });
}

cudaError_t cudaMemDiscardAndPrefetchBatchAsync(void** dptrs, size_t* sizes, size_t count,
                                                cudaMemLocation* prefetchLocs, size_t* prefetchLocIdxs,
                                                size_t numPrefetchLocs, unsigned long long flags, cudaStream_t stream) {
  return call([&] {
    check(cudaMemDiscardBatchAsync(dptrs, sizes, count, flags, stream));
    check(
        cudaMemPrefetchBatchAsync(dptrs, sizes, count, prefetchLocs, prefetchLocIdxs, numPrefetchLocs, flags, stream));
  });
}

cudaError_t cudaMemAdvise_v2(const void* pointer, size_t count, cudaMemoryAdvise what, cudaMemLocation location) {
  return call([&] {
    Context::current();
    Capture::requireNoneForbids();
    Advice& advice = adviceFor(pointer, count);
    const auto accessor = [&] {
      require(location.type == cudaMemLocationTypeDevice || location.type == cudaMemLocationTypeHost);
      return deviceOf(validated(location, cudaErrorInvalidValue));
    };
    require(location.type != cudaMemLocationTypeInvalid);
    switch (what) {
      case cudaMemAdviseSetReadMostly: advice.isReadMostly = true; break;
      case cudaMemAdviseUnsetReadMostly: advice.isReadMostly = false; break;
      case cudaMemAdviseSetPreferredLocation: advice.preferred = validated(location, cudaErrorInvalidValue); break;
      case cudaMemAdviseUnsetPreferredLocation: advice.preferred = Advice{}.preferred; break;
      case cudaMemAdviseSetAccessedBy: advice.accessedBy.insert(accessor()); break;
      case cudaMemAdviseUnsetAccessedBy: advice.accessedBy.erase(accessor()); break;
      default: fail(cudaErrorInvalidValue);
    }
  });
}

cudaError_t cudaMemAdvise_v1(const void* pointer, size_t count, cudaMemoryAdvise what, int device) {
  return cudaMemAdvise_v2(pointer, count, what, locationOf(device));
}

cudaError_t cudaMemRangeGetAttribute(void* data, size_t dataSize, cudaMemRangeAttribute attribute, const void* devPtr,
                                     size_t count) {
  return call([&] {
    const Advice& advice = adviceFor(devPtr, count);
    const auto values = listOf(static_cast<int*>(data), dataSize / sizeof(int));
    require(!values.empty() && dataSize % sizeof(int) == 0 &&
            (values.size() == 1 || attribute == cudaMemRangeAttributeAccessedBy));
    switch (attribute) {
      case cudaMemRangeAttributeReadMostly: values[0] = advice.isReadMostly ? 1 : 0; break;
      case cudaMemRangeAttributePreferredLocation: values[0] = deviceOf(advice.preferred); break;
      case cudaMemRangeAttributePreferredLocationType: values[0] = advice.preferred.type; break;
      case cudaMemRangeAttributePreferredLocationId: values[0] = advice.preferred.id; break;
      case cudaMemRangeAttributeLastPrefetchLocation: values[0] = deviceOf(advice.lastPrefetch); break;
      case cudaMemRangeAttributeLastPrefetchLocationType: values[0] = advice.lastPrefetch.type; break;
      case cudaMemRangeAttributeLastPrefetchLocationId: values[0] = advice.lastPrefetch.id; break;
      case cudaMemRangeAttributeAccessedBy:
        std::ranges::fill(values, cudaInvalidDeviceId);
        std::copy_n(advice.accessedBy.begin(), std::min(values.size(), advice.accessedBy.size()), values.begin());
        break;
      default: fail(cudaErrorInvalidValue);
    }
  });
}

cudaError_t cudaMemRangeGetAttributes(void** data, size_t* dataSizes, cudaMemRangeAttribute* attributes,
                                      size_t numAttributes, const void* devPtr, size_t count) {
  return call([&] {
    require(data != nullptr && dataSizes != nullptr && attributes != nullptr);
    for (size_t n = 0; n < numAttributes; ++n)
      check(cudaMemRangeGetAttribute(data[n], dataSizes[n], attributes[n], devPtr, count));
  });
}

/// With concurrent managed access, attachment restricts nothing.
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* devPtr, size_t length, unsigned flags) {
  return call([&] {
    const auto queue = Stream::of(stream);
    queue->requireNoCapture();
    Capture::requireNoneForbids();
    const Allocation& whole = at(allocationAt(devPtr));
    require(whole.kind == MemoryKind::Managed && whole.base == reinterpret_cast<uint64_t>(devPtr) &&
            (length == 0 || length == whole.size));
    require(flags != cudaMemAttachSingle || queue->kind != Stream::Kind::Legacy);
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost || flags == cudaMemAttachSingle);
    takePlaceIn(*queue);
  });
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return call([&] {
    const auto stream = Stream::of(hStream);
    at(devPtr) = nullptr;
    *devPtr = allocateAsync(size, Pool::currentAt(locationOf(stream->context.device.ordinal)), *stream);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** ptr, size_t size, cudaMemPool_t memPool, cudaStream_t stream) {
  return call([&] {
    at(ptr) = nullptr;
    *ptr = allocateAsync(size, poolOf(memPool), *Stream::of(stream));
  });
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return call([&] { releaseAsync(devPtr, *Stream::of(hStream)); });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* memPool, const cudaMemPoolProps* poolProps) {
  return call([&] {
    require(memPool != nullptr);
    Capture::requireNoneForbids();
    requireValid(at(poolProps));
    *memPool = std::make_shared<Pool>(at(poolProps))->publish();
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
  return call([&] {
    require(!uncapturedPoolOf(memPool)->isDefault);
    poolOf(memPool)->retire();
  });
}

cudaError_t cudaMemGetDefaultMemPool(cudaMemPool_t* memPool, cudaMemLocation* location, cudaMemAllocationType type) {
  return call([&] { at(memPool) = Pool::defaultAt(at(location), type)->handle(); });
}

cudaError_t cudaMemGetMemPool(cudaMemPool_t* memPool, cudaMemLocation* location, cudaMemAllocationType type) {
  return call([&] { at(memPool) = Pool::currentAt(at(location), type)->handle(); });
}

cudaError_t cudaMemSetMemPool(cudaMemLocation* location, cudaMemAllocationType type, cudaMemPool_t memPool) {
  return call([&] {
    const cudaMemPoolProps properties = uncapturedPoolOf(memPool)->properties;
    require(properties.allocType == type && deviceOf(properties.location) == deviceOf(at(location)));
    Pool::choiceAt(*location, type) = memPool;
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  cudaMemLocation location{cudaMemLocationTypeDevice, device};
  return cudaMemGetDefaultMemPool(memPool, &location, cudaMemAllocationTypePinned);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* memPool, int device) {
  cudaMemLocation location{cudaMemLocationTypeDevice, device};
  return cudaMemGetMemPool(memPool, &location, cudaMemAllocationTypePinned);
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t memPool) {
  cudaMemLocation location{cudaMemLocationTypeDevice, device};
  return cudaMemSetMemPool(&location, cudaMemAllocationTypePinned, memPool);
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
  return call([&] { uncapturedPoolOf(memPool)->trimTo(minBytesToKeep); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  return call([&] {
    const auto pool = uncapturedPoolOf(memPool);
    if (isReusePolicy(attr)) return void(pool->reusePolicies[attr] = at(static_cast<int*>(value)));
    const uint64_t number = at(static_cast<uint64_t*>(value));
    if (attr == cudaMemPoolAttrReleaseThreshold) return void(pool->releaseThreshold = number);
    require(number == 0 && (attr == cudaMemPoolAttrUsedMemHigh || attr == cudaMemPoolAttrReservedMemHigh));
    attr == cudaMemPoolAttrUsedMemHigh ? pool->mostUsed = pool->used : pool->mostReserved = pool->reserved;
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  return call([&] {
    const auto pool = uncapturedPoolOf(memPool);
    if (isReusePolicy(attr))
      return void(at(static_cast<int*>(value)) = pool->reusePolicies.try_emplace(attr, 1).first->second);
    pool->trimTo(pool->releaseThreshold);
    uint64_t& number = at(static_cast<uint64_t*>(value));
    switch (attr) {
      case cudaMemPoolAttrReleaseThreshold: number = pool->releaseThreshold; break;
      case cudaMemPoolAttrReservedMemCurrent: number = pool->reserved; break;
      case cudaMemPoolAttrReservedMemHigh: number = pool->mostReserved; break;
      case cudaMemPoolAttrUsedMemCurrent: number = pool->used; break;
      case cudaMemPoolAttrUsedMemHigh: number = pool->mostUsed; break;
      default: fail(cudaErrorInvalidValue);
    }
  });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t memPool, const cudaMemAccessDesc* descList, size_t count) {
  return call([&] {
    const auto pool = uncapturedPoolOf(memPool);
    for (const auto& [location, flags] : listOf(descList, count)) {
      require(flags <= cudaMemAccessFlagsProtRead || flags == cudaMemAccessFlagsProtReadWrite);
      require(validated(location).type == cudaMemLocationTypeDevice && flags != cudaMemAccessFlagsProtRead,
              cudaErrorNotSupported, "only a device can be given access, and only to both read and write");
      require(flags != cudaMemAccessFlagsProtNone || deviceOf(pool->properties.location) != location.id,
              cudaErrorInvalidDevice, "a pool's own device always has access");
      pool->access[{location.type, location.id}] = flags;
    }
  });
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t memPool, cudaMemLocation* location) {
  return call([&] { at(flags) = uncapturedPoolOf(memPool)->access[{validated(at(location)).type, location->id}]; });
}
