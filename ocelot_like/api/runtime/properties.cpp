// cudaGetDeviceProperties. CUDA 13 dropped some fields from the middle of the structure, so one list gives both
// layouts.

#include <algorithm>
#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/state.h"

using namespace cudaemu::device;
using cudaemu::api::call;

namespace {

struct Field {
  enum Kind : uint8_t { Int, Size, OnlyIn12, OnlyIn13 };

  constexpr Field(cudaDeviceAttr which, Kind how = Int) : attribute(which), kind(how) {}

  cudaDeviceAttr attribute;
  Kind kind;
};

#define A(name) cudaDevAttr##name
/// What follows `totalGlobalMem`, in order.
// clang-format off
constexpr Field kFields[] = {
    {A(MaxSharedMemoryPerBlock), Field::Size}, A(MaxRegistersPerBlock), A(WarpSize), {A(MaxPitch), Field::Size},
    A(MaxThreadsPerBlock), A(MaxBlockDimX), A(MaxBlockDimY), A(MaxBlockDimZ), A(MaxGridDimX), A(MaxGridDimY),
    A(MaxGridDimZ), {A(ClockRate), Field::OnlyIn12}, {A(TotalConstantMemory), Field::Size}, A(ComputeCapabilityMajor),
    A(ComputeCapabilityMinor), {A(TextureAlignment), Field::Size}, {A(TexturePitchAlignment), Field::Size},
    {A(GpuOverlap), Field::OnlyIn12}, A(MultiProcessorCount), {A(KernelExecTimeout), Field::OnlyIn12}, A(Integrated),
    A(CanMapHostMemory), {A(ComputeMode), Field::OnlyIn12},

    A(MaxTexture1DWidth), A(MaxTexture1DMipmappedWidth), {A(MaxTexture1DLinearWidth), Field::OnlyIn12},
    A(MaxTexture2DWidth), A(MaxTexture2DHeight), A(MaxTexture2DMipmappedWidth), A(MaxTexture2DMipmappedHeight),
    A(MaxTexture2DLinearWidth), A(MaxTexture2DLinearHeight), A(MaxTexture2DLinearPitch), A(MaxTexture2DGatherWidth),
    A(MaxTexture2DGatherHeight), A(MaxTexture3DWidth), A(MaxTexture3DHeight), A(MaxTexture3DDepth),
    A(MaxTexture3DWidthAlt), A(MaxTexture3DHeightAlt), A(MaxTexture3DDepthAlt), A(MaxTextureCubemapWidth),
    A(MaxTexture1DLayeredWidth), A(MaxTexture1DLayeredLayers), A(MaxTexture2DLayeredWidth),
    A(MaxTexture2DLayeredHeight), A(MaxTexture2DLayeredLayers), A(MaxTextureCubemapLayeredWidth),
    A(MaxTextureCubemapLayeredLayers), A(MaxSurface1DWidth), A(MaxSurface2DWidth), A(MaxSurface2DHeight),
    A(MaxSurface3DWidth), A(MaxSurface3DHeight), A(MaxSurface3DDepth), A(MaxSurface1DLayeredWidth),
    A(MaxSurface1DLayeredLayers), A(MaxSurface2DLayeredWidth), A(MaxSurface2DLayeredHeight),
    A(MaxSurface2DLayeredLayers), A(MaxSurfaceCubemapWidth), A(MaxSurfaceCubemapLayeredWidth),
    A(MaxSurfaceCubemapLayeredLayers), {A(SurfaceAlignment), Field::Size},

    A(ConcurrentKernels), A(EccEnabled), A(PciBusId), A(PciDeviceId), A(PciDomainId), A(TccDriver),
    A(AsyncEngineCount), A(UnifiedAddressing), {A(MemoryClockRate), Field::OnlyIn12}, A(GlobalMemoryBusWidth),
    A(L2CacheSize), A(MaxPersistingL2CacheSize), A(MaxThreadsPerMultiProcessor), A(StreamPrioritiesSupported),
    A(GlobalL1CacheSupported), A(LocalL1CacheSupported), {A(MaxSharedMemoryPerMultiprocessor), Field::Size},
    A(MaxRegistersPerMultiprocessor), A(ManagedMemory), A(IsMultiGpuBoard), A(MultiGpuBoardGroupID),
    A(HostNativeAtomicSupported), {A(SingleToDoublePrecisionPerfRatio), Field::OnlyIn12}, A(PageableMemoryAccess),
    A(ConcurrentManagedAccess), A(ComputePreemptionSupported), A(CanUseHostPointerForRegisteredMem),
    A(CooperativeLaunch), {A(Reserved96), Field::OnlyIn12}, {A(MaxSharedMemoryPerBlockOptin), Field::Size},
    A(PageableMemoryAccessUsesHostPageTables), A(DirectManagedMemAccessFromHost), A(MaxBlocksPerMultiprocessor),
    A(MaxAccessPolicyWindowSize), {A(ReservedSharedMemoryPerBlock), Field::Size}, A(HostRegisterSupported),
    A(SparseCudaArraySupported), A(HostRegisterReadOnlySupported), A(TimelineSemaphoreInteropSupported),
    A(MemoryPoolsSupported), A(GPUDirectRDMASupported), A(GPUDirectRDMAFlushWritesOptions),
    A(GPUDirectRDMAWritesOrdering), A(MemoryPoolSupportedHandleTypes), A(DeferredMappingCudaArraySupported),
    A(IpcEventSupport), A(ClusterLaunch), A(Reserved129),

    {A(NumaConfig), Field::OnlyIn13}, {A(NumaId), Field::OnlyIn13}, {A(MpsEnabled), Field::OnlyIn13},
    {A(HostNumaId), Field::OnlyIn13}, {A(GpuPciDeviceId), Field::OnlyIn13}, {A(GpuPciSubsystemId), Field::OnlyIn13},
    {A(HostNumaMultinodeIpcSupported), Field::OnlyIn13},
};
// clang-format on
#undef A

/// Visits each field with its offset, and gives the offset after the last.
template <class Visit>
constexpr size_t layOut(Field::Kind absent, Visit visit) {
  size_t offset = offsetof(cudaDeviceProp, sharedMemPerBlock);
  for (const Field field : kFields) {
    if (field.kind == absent) continue;
    const size_t size = field.kind == Field::Size ? sizeof(size_t) : sizeof(int);
    offset += offset % size;
    visit(field, offset);
    offset += size;
  }
  return offset;
}

constexpr size_t kSizeIn12 = 1032;
static_assert(layOut(Field::OnlyIn12, [](Field, size_t) {}) == offsetof(cudaDeviceProp, reserved));
static_assert(layOut(Field::OnlyIn13, [](Field, size_t) {}) == kSizeIn12 - 63 * sizeof(int));

void describe(cudaDeviceProp* properties, int device, Field::Kind absent, size_t size) {
  require(properties != nullptr);
  requireDevice(device);
  auto* bytes = static_cast<std::byte*>(std::memset(properties, 0, size));
  std::ranges::copy(gpu().name(), properties->name);
  properties->uuid = Gpu::uuid(device);
  properties->totalGlobalMem = gpu().memoryBytes();
  layOut(absent, [&](Field field, size_t offset) {
    const int value = gpu().attribute(field.attribute, device);
    std::memcpy(bytes + offset, &value, sizeof value);
  });
}

}  // namespace

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return call([&] { describe(prop, device, Field::OnlyIn12, sizeof *prop); });
}

/// CUDA 12's name for it.
CUDAEMU_EXPORT cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* prop, int device) {
  return call([&] { describe(prop, device, Field::OnlyIn13, kSizeIn12); });
}
