// Allocation, copies, memsets, pointer queries and tensor maps.

#include "ocelot_like/device/memory.h"

#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "emulator/instructions/async/tensor_map.h"
#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/virtual_memory.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;
using cudaemu::emulator::Allocation;
using cudaemu::emulator::MemoryKind;
using cudaemu::emulator::TensorMap;

namespace {

void copy(const void* to, const void* from, size_t size, cudaMemcpyKind kind, Asynchrony asynchrony = kSynchronous) {
  perform(prepareCopy({to}, {from}, {size}, kind), asynchrony);
}

template <class T>
void fill(CUdeviceptr to, size_t pitch, T value, size_t width, size_t height, Asynchrony asynchrony = kSynchronous) {
  require(width <= SIZE_MAX / sizeof(T));
  perform(prepareFill({pointerOf(to), pitch}, {width * sizeof(T), height}, value, sizeof(T)), asynchrony);
}

cudaMemcpy3DParms copyOf(const CUDA_MEMCPY2D& p) {
  return cudaemu::driver::copyOf(CUDA_MEMCPY3D{
      p.srcXInBytes,  p.srcY,   0, 0, p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, nullptr, p.srcPitch, 0,
      p.dstXInBytes,  p.dstY,   0, 0, p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, nullptr, p.dstPitch, 0,
      p.WidthInBytes, p.Height, 1});
}

/// Gives zeros for memory that CUDA does not know.
void answer(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation* found = allocationAt(pointerOf(address));
  const Ownership* ownership = found == nullptr ? nullptr : ownershipOf(*found);
  const MemoryKind kind = found == nullptr ? MemoryKind::Device : found->kind;
  const auto give = [&](auto value) {
    at(static_cast<decltype(value)*>(data)) = found == nullptr ? decltype(value){} : value;
  };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give((ownership != nullptr ? *ownership->context : Context::primary(found == nullptr ? 0 : found->device))
                      .handle());
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(isHostVisible(kind) && kind != MemoryKind::Managed ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return give(address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return give(isHostVisible(kind) ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(kind == MemoryKind::Managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return void(at(static_cast<int*>(data)) = found == nullptr ? CU_DEVICE_INVALID : found->device);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return give(found == nullptr ? 0 : found->serial);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(found == nullptr ? 0 : found->base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(found == nullptr ? 0 : found->size);
    case CU_POINTER_ATTRIBUTE_MAPPED: return give(1U);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return give(ownership != nullptr && kind == MemoryKind::Device && !ownership->pool ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE: return give(0U);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS: return give(CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return give(ownership != nullptr && ownership->pool ? ownership->pool->handle() : Handle{});
    default: giveUp("the program asks for pointer attribute " + std::to_string(attribute) + ", which is not supported");
  }
}

/// A value that is too large stays too large, so that the map's own test refuses it.
template <class To, size_t N, class From>
void narrow(std::array<To, N>& to, const From* from, size_t count) {
  using Limits = std::numeric_limits<To>;
  for (size_t n = 0; const From value : listOf(from, count))
    to[n++] = std::in_range<To>(value) ? static_cast<To>(value) : Limits::max();
}

TensorMap commonPart(CUtensorMapDataType type, cuuint32_t rank, void* address, const cuuint64_t* sizes,
                     const cuuint64_t* strides, const cuuint32_t* steps, CUtensorMapInterleave interleave,
                     CUtensorMapSwizzle swizzle, CUtensorMapFloatOOBfill outside) {
  const bool isBlackwell = gpu().architecture() >= 100;
  require(rank >= 1 && rank <= 5 && interleave <= CU_TENSOR_MAP_INTERLEAVE_32B &&
          type <= (isBlackwell ? CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ) &&
          swizzle <= (isBlackwell ? CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B : CU_TENSOR_MAP_SWIZZLE_128B));
  TensorMap map{.address = reinterpret_cast<uint64_t>(address),
                .rank = static_cast<uint8_t>(rank),
                .element = static_cast<TensorMap::Element>(type),
                .interleave = static_cast<uint8_t>(interleave),
                .swizzle = static_cast<uint8_t>(swizzle),
                .fillsWithNan = outside != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE};
  narrow(map.sizes, sizes, rank);
  narrow(map.strides, strides, rank - 1);
  narrow(map.steps, steps, rank);
  return map;
}

void store(CUtensorMap* to, const TensorMap& map) {
  require(to != nullptr && map.isValid());
  std::memcpy(static_cast<void*>(to), &map, sizeof map);
}

}  // namespace

cudaMemcpy3DParms cudaemu::driver::copyOf(const CUDA_MEMCPY3D& p) {
  cudaMemcpy3DParms copy{};
  copy.srcPos = {p.srcXInBytes, p.srcY, p.srcZ};
  copy.dstPos = {p.dstXInBytes, p.dstY, p.dstZ};
  copy.extent = {p.WidthInBytes, p.Height, p.Depth};
  copy.kind = cudaMemcpyDefault;
  const auto pitched = [&](CUmemorytype type, const void* host, CUdeviceptr device, size_t pitch, size_t height) {
    if (type == CU_MEMORYTYPE_ARRAY) return cudaPitchedPtr{};
    return cudaPitchedPtr{type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : pointerOf(device), pitch,
                          p.WidthInBytes, height};
  };
  copy.srcPtr = pitched(p.srcMemoryType, p.srcHost, p.srcDevice, p.srcPitch, p.srcHeight);
  copy.dstPtr = pitched(p.dstMemoryType, p.dstHost, p.dstDevice, p.dstPitch, p.dstHeight);
  // The runtime counts an array's elements, and those of the source if there are two.
  const auto inElements = [&](CUarray array, cudaPos& position) {
    const size_t bytes = find<ArrayStorage>(array)->elementBytes;
    require(position.x % bytes == 0 && p.WidthInBytes % bytes == 0);
    position.x /= bytes;
    copy.extent.width = p.WidthInBytes / bytes;
    return reinterpret_cast<cudaArray_t>(array);
  };
  if (p.dstMemoryType == CU_MEMORYTYPE_ARRAY) copy.dstArray = inElements(p.dstArray, copy.dstPos);
  if (p.srcMemoryType == CU_MEMORYTYPE_ARRAY) copy.srcArray = inElements(p.srcArray, copy.srcPos);
  return copy;
}

CUresult cuMemAlloc_v2(CUdeviceptr* dptr, size_t bytesize) {
  return call([&] {
    Context::current();
    require(bytesize != 0);
    check(cudaMalloc(reinterpret_cast<void**>(dptr), bytesize));
  });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* dptr, size_t* pPitch, size_t WidthInBytes, size_t Height,
                            unsigned ElementSizeBytes) {
  return call([&] {
    require(WidthInBytes != 0 && Height != 0 &&
            (ElementSizeBytes == 4 || ElementSizeBytes == 8 || ElementSizeBytes == 16));
    check(cudaMallocPitch(reinterpret_cast<void**>(dptr), pPitch, WidthInBytes, Height));
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* pbase, size_t* psize, CUdeviceptr dptr) {
  return call([&] {
    const Allocation* allocation = allocationAt(pointerOf(dptr));
    require(allocation != nullptr, cudaErrorSymbolNotFound);
    const VirtualPage* page = mappedPageAt(dptr);  // Neighbouring mappings are one allocation to the emulator.
    setIfAsked(pbase,
               page == nullptr ? allocation->base : (dptr / kVirtualPageBytes - page->number) * kVirtualPageBytes);
    setIfAsked(psize, page == nullptr ? allocation->size : page->physical->size);
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  return call([&] {
    const Allocation& allocation = at(allocationAt(pointerOf(ptr)));
    require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || isHostVisible(allocation.kind));
    answer(data, attribute, ptr);
  });
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute* attributes, void** data, CUdeviceptr ptr) {
  return call([&] {
    for (size_t n = 0; n < numAttributes; ++n)
      answer(listOf(data, numAttributes)[n], listOf(attributes, numAttributes)[n], ptr);
  });
}

// Their flags are wider than the runtime's.

CUresult cuMemPoolExportToShareableHandle(void* handle_out, CUmemoryPool pool, CUmemAllocationHandleType handleType,
                                          unsigned long long flags) {
  const auto type = static_cast<cudaMemAllocationHandleType>(handleType);
  return call([&] { check(cudaMemPoolExportToShareableHandle(handle_out, pool, type, flags == 0 ? 0 : 1)); });
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* pool_out, void* handle, CUmemAllocationHandleType handleType,
                                            unsigned long long flags) {
  const auto type = static_cast<cudaMemAllocationHandleType>(handleType);
  return call([&] { check(cudaMemPoolImportFromShareableHandle(pool_out, handle, type, flags == 0 ? 0 : 1)); });
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return call([&] { copy(pointerOf(dst), pointerOf(src), ByteCount, cudaMemcpyDefault); });
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  return call([&] { copy(pointerOf(dst), pointerOf(src), ByteCount, cudaMemcpyDefault, hStream); });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
  return call([&] { copy(pointerOf(dstDevice), srcHost, ByteCount, cudaMemcpyHostToDevice); });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream hStream) {
  return call([&] { copy(pointerOf(dstDevice), srcHost, ByteCount, cudaMemcpyHostToDevice, hStream); });
}

CUresult cuMemcpyDtoH_v2(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  return call([&] { copy(dstHost, pointerOf(srcDevice), ByteCount, cudaMemcpyDeviceToHost); });
}

CUresult cuMemcpyDtoHAsync_v2(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return call([&] { copy(dstHost, pointerOf(srcDevice), ByteCount, cudaMemcpyDeviceToHost, hStream); });
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
  return call([&] { copy(pointerOf(dstDevice), pointerOf(srcDevice), ByteCount, cudaMemcpyDeviceToDevice); });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return call([&] { copy(pointerOf(dstDevice), pointerOf(srcDevice), ByteCount, cudaMemcpyDeviceToDevice, hStream); });
}

CUresult cuMemcpyPeer(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice, CUcontext srcContext,
                      size_t ByteCount) {
  return call([&] {
    performAcross(prepareCopy({pointerOf(dstDevice)}, {pointerOf(srcDevice)}, {ByteCount}, cudaMemcpyDeviceToDevice),
                  *find<Context>(dstContext, cudaErrorDeviceUninitialized),
                  *find<Context>(srcContext, cudaErrorDeviceUninitialized));
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext /*dstContext*/, CUdeviceptr srcDevice,
                           CUcontext /*srcContext*/, size_t ByteCount, CUstream hStream) {
  return call([&] {
    performAcross(prepareCopy({pointerOf(dstDevice)}, {pointerOf(srcDevice)}, {ByteCount}, cudaMemcpyDeviceToDevice),
                  hStream);
  });
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D* pCopy) {
  return call([&] { perform(prepareCopy(copyOf(at(pCopy))), kSynchronous); });
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* pCopy, CUstream hStream) {
  return call([&] { perform(prepareCopy(copyOf(at(pCopy))), hStream); });
}

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D* pCopy) {
  return call([&] { perform(prepareCopy(copyOf(at(pCopy))), kSynchronous); });
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* pCopy, CUstream hStream) {
  return call([&] { perform(prepareCopy(copyOf(at(pCopy))), hStream); });
}

// It has contexts where CUDA_MEMCPY3D has reserved fields.
CUresult cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER* pCopy) {
  return call([&] {
    const CopyWork work = prepareCopy(copyOf(std::bit_cast<CUDA_MEMCPY3D>(at(pCopy))));
    const auto contextOf = [](CUcontext given) -> Context& {
      return given == nullptr ? Context::current() : *find<Context>(given, cudaErrorDeviceUninitialized);
    };
    performAcross(work, contextOf(pCopy->dstContext), contextOf(pCopy->srcContext));
  });
}

#define MEMSETS(bits)                                                                                                \
  CUresult cuMemsetD##bits##_v2(CUdeviceptr to, uint##bits##_t value, size_t count) {                                \
    return call([&] { fill(to, 0, value, count, 1); });                                                              \
  }                                                                                                                  \
  CUresult cuMemsetD##bits##Async(CUdeviceptr to, uint##bits##_t value, size_t count, CUstream stream) {             \
    return call([&] { fill(to, 0, value, count, 1, stream); });                                                      \
  }                                                                                                                  \
  CUresult cuMemsetD2D##bits##_v2(CUdeviceptr to, size_t pitch, uint##bits##_t value, size_t width, size_t height) { \
    return call([&] { fill(to, pitch, value, width, height); });                                                     \
  }                                                                                                                  \
  CUresult cuMemsetD2D##bits##Async(CUdeviceptr to, size_t pitch, uint##bits##_t value, size_t width, size_t height, \
                                    CUstream stream) {                                                               \
    return call([&] { fill(to, pitch, value, width, height, stream); });                                             \
  }
MEMSETS(8)
MEMSETS(16)
MEMSETS(32)

CUresult cuTensorMapEncodeTiled(CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
                                const cuuint32_t* boxDim, const cuuint32_t* elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*l2Promotion*/, CUtensorMapFloatOOBfill oobFill) {
  return call([&] {
    TensorMap map = commonPart(tensorDataType, tensorRank, globalAddress, globalDim, globalStrides, elementStrides,
                               interleave, swizzle, oobFill);
    narrow(map.box, boxDim, tensorRank);
    store(tensorMap, map);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                 void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
                                 const int* pixelBoxLowerCorner, const int* pixelBoxUpperCorner,
                                 cuuint32_t channelsPerPixel, cuuint32_t pixelsPerColumn,
                                 const cuuint32_t* elementStrides, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*l2Promotion*/,
                                 CUtensorMapFloatOOBfill oobFill) {
  return call([&] {
    TensorMap map = commonPart(tensorDataType, tensorRank, globalAddress, globalDim, globalStrides, elementStrides,
                               interleave, swizzle, oobFill);
    require(tensorRank >= 3);
    map.isIm2col = true;
    narrow(map.box, std::array{channelsPerPixel, pixelsPerColumn}.data(), 2);
    narrow(map.lowerCorner, pixelBoxLowerCorner, tensorRank - 2);
    narrow(map.upperCorner, pixelBoxUpperCorner, tensorRank - 2);
    store(tensorMap, map);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* tensorMap, void* globalAddress) {
  return call([&] {
    auto map = std::bit_cast<TensorMap>(at(tensorMap));
    map.address = reinterpret_cast<uint64_t>(globalAddress);
    store(tensorMap, map);
  });
}
