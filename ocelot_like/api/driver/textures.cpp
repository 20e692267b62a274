// Arrays and their linear copies, and texture and surface objects, as translations into the runtime's calls.

#include "ocelot_like/device/textures.h"

#include <algorithm>
#include <cstring>

#include "ocelot_like/api/driver/api.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

struct Format {
  CUarray_format code;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr std::array kFormats{Format{CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
                              Format{CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
                              Format{CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
                              Format{CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
                              Format{CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
                              Format{CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
                              Format{CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
                              Format{CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32}};

cudaChannelFormatDesc channelsOf(CUarray_format code, unsigned count) {
  const auto* format = std::ranges::find(kFormats, code, &Format::code);
  require(format != kFormats.end() || code > CU_AD_FORMAT_FLOAT);
  if (format == kFormats.end())
    giveUp("block-compressed, planar and packed array formats are not supported; use plain channels");
  require(count == 1 || count == 2 || count == 4);
  const int bits = format->bits;
  return {bits, count > 1 ? bits : 0, count > 2 ? bits : 0, count > 2 ? bits : 0, format->kind};
}

CUarray_format codeOf(const cudaChannelFormatDesc& channels) {
  return std::ranges::find_if(kFormats,
                              [&](const Format& each) { return each.kind == channels.f && each.bits == channels.x; })
      ->code;
}

unsigned countOf(const cudaChannelFormatDesc& channels) {
  return static_cast<unsigned>((channels.x + channels.y + channels.z + channels.w) / channels.x);
}

cudaArray_t arrayOf(CUarray handle) { return reinterpret_cast<cudaArray_t>(handle); }

cudaResourceDesc convert(const CUDA_RESOURCE_DESC& from) {
  cudaResourceDesc to{};
  to.resType = static_cast<cudaResourceType>(from.resType);
  to.res.array.array = arrayOf(from.res.array.hArray);  // Or a mipmapped array.
  if (const auto& r = from.res.linear; from.resType == CU_RESOURCE_TYPE_LINEAR)
    to.res.linear = {pointerOf(r.devPtr), channelsOf(r.format, r.numChannels), r.sizeInBytes};
  if (const auto& r = from.res.pitch2D; from.resType == CU_RESOURCE_TYPE_PITCH2D)
    to.res.pitch2D = {pointerOf(r.devPtr), channelsOf(r.format, r.numChannels), r.width, r.height, r.pitchInBytes};
  return to;
}

CUDA_RESOURCE_DESC convert(const cudaResourceDesc& from) {
  CUDA_RESOURCE_DESC to{};
  to.resType = static_cast<CUresourcetype>(from.resType);
  to.res.array.hArray = reinterpret_cast<CUarray>(from.res.array.array);
  const CUdeviceptr address = to.res.linear.devPtr;
  if (const auto& r = from.res.linear; from.resType == cudaResourceTypeLinear)
    to.res.linear = {address, codeOf(r.desc), countOf(r.desc), r.sizeInBytes};
  if (const auto& r = from.res.pitch2D; from.resType == cudaResourceTypePitch2D)
    to.res.pitch2D = {address, codeOf(r.desc), countOf(r.desc), r.width, r.height, r.pitchInBytes};
  return to;
}

/// The driver ignores the read mode of a format that cannot be normalised, where the runtime refuses it.
bool isNormalisable(const cudaResourceDesc& resource) {
  cudaChannelFormatDesc format = resource.res.linear.desc;
  if (resource.resType == cudaResourceTypeArray) format = find<Array>(resource.res.array.array)->format;
  if (resource.resType == cudaResourceTypeMipmappedArray)
    format = find<MipmappedArray>(resource.res.mipmap.mipmap)->levels[0]->format;
  return format.f != cudaChannelFormatKindFloat && format.x <= 16;
}

/// The fields that differ only in their types.
template <class To, class From>
To commonPart(const From& from) {
  To to{};
  std::memcpy(to.addressMode, from.addressMode, sizeof to.addressMode);
  std::memcpy(to.borderColor, from.borderColor, sizeof to.borderColor);
  to.filterMode = static_cast<decltype(to.filterMode)>(from.filterMode);
  to.mipmapFilterMode = static_cast<decltype(to.filterMode)>(from.mipmapFilterMode);
  to.maxAnisotropy = from.maxAnisotropy;
  to.mipmapLevelBias = from.mipmapLevelBias;
  to.minMipmapLevelClamp = from.minMipmapLevelClamp;
  to.maxMipmapLevelClamp = from.maxMipmapLevelClamp;
  return to;
}

constexpr std::array kSwitches{
    std::pair{CU_TRSF_NORMALIZED_COORDINATES, &cudaTextureDesc::normalizedCoords},
    std::pair{CU_TRSF_SRGB, &cudaTextureDesc::sRGB},
    std::pair{CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION, &cudaTextureDesc::disableTrilinearOptimization},
    std::pair{CU_TRSF_SEAMLESS_CUBEMAP, &cudaTextureDesc::seamlessCubemap}};

}  // namespace

CUresult cuArray3DCreate_v2(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* p) {
  return call([&] {
    const cudaChannelFormatDesc channels = channelsOf(at(p).Format, at(p).NumChannels);
    check(
        cudaMalloc3DArray(reinterpret_cast<cudaArray_t*>(array), &channels, {p->Width, p->Height, p->Depth}, p->Flags));
  });
}

CUresult cuArrayCreate_v2(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* p) {
  return call([&] {
    const CUDA_ARRAY3D_DESCRIPTOR flat{at(p).Width, p->Height, 0, p->Format, p->NumChannels, 0};
    check(cuArray3DCreate_v2(array, &flat));
  });
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* p, unsigned levels) {
  return call([&] {
    const cudaChannelFormatDesc channels = channelsOf(at(p).Format, at(p).NumChannels);
    check(cudaMallocMipmappedArray(reinterpret_cast<cudaMipmappedArray_t*>(array), &channels,
                                   {p->Width, p->Height, p->Depth}, levels, p->Flags));
  });
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* p, CUarray handle) {
  return call([&] {
    const auto array = find<Array>(handle);
    const auto [width, height, depth] = array->extent;
    at(p) = {width, height, depth, codeOf(array->format), countOf(array->format), array->flags};
  });
}

CUresult cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* p, CUarray handle) {
  return call([&] {
    const auto array = find<Array>(handle);
    at(p) = {array->extent.width, array->extent.height, codeOf(array->format), countOf(array->format)};
  });
}

CUresult cuMemcpyHtoA_v2(CUarray to, size_t offset, const void* from, size_t count) {
  return call([&] { check(cudaMemcpyToArray(arrayOf(to), offset, 0, from, count, cudaMemcpyHostToDevice)); });
}

CUresult cuMemcpyHtoAAsync_v2(CUarray to, size_t offset, const void* from, size_t count, CUstream stream) {
  return call(
      [&] { check(cudaMemcpyToArrayAsync(arrayOf(to), offset, 0, from, count, cudaMemcpyHostToDevice, stream)); });
}

CUresult cuMemcpyDtoA_v2(CUarray to, size_t offset, CUdeviceptr from, size_t count) {
  return call([&] { check(cudaMemcpyToArray(arrayOf(to), offset, 0, pointerOf(from), count, cudaMemcpyDefault)); });
}

CUresult cuMemcpyAtoH_v2(void* to, CUarray from, size_t offset, size_t count) {
  return call([&] { check(cudaMemcpyFromArray(to, arrayOf(from), offset, 0, count, cudaMemcpyDeviceToHost)); });
}

CUresult cuMemcpyAtoHAsync_v2(void* to, CUarray from, size_t offset, size_t count, CUstream stream) {
  return call(
      [&] { check(cudaMemcpyFromArrayAsync(to, arrayOf(from), offset, 0, count, cudaMemcpyDeviceToHost, stream)); });
}

CUresult cuMemcpyAtoD_v2(CUdeviceptr to, CUarray from, size_t offset, size_t count) {
  return call([&] { check(cudaMemcpyFromArray(pointerOf(to), arrayOf(from), offset, 0, count, cudaMemcpyDefault)); });
}

CUresult cuMemcpyAtoA_v2(CUarray to, size_t toOffset, CUarray from, size_t fromOffset, size_t count) {
  return call([&] {
    check(cudaMemcpyArrayToArray(arrayOf(to), toOffset, 0, arrayOf(from), fromOffset, 0, count, cudaMemcpyDefault));
  });
}

CUresult cuDeviceGetTexture1DLinearMaxWidth(size_t* width, CUarray_format format, unsigned count, CUdevice device) {
  return call([&] {
    const cudaChannelFormatDesc channels = channelsOf(format, count);
    check(cudaDeviceGetTexture1DLinearMaxWidth(width, &channels, device));
  });
}

CUresult cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* source, const CUDA_TEXTURE_DESC* how,
                           const CUDA_RESOURCE_VIEW_DESC* view) {
  return call([&] {
    const cudaResourceDesc resource = convert(at(source));
    auto sampling = commonPart<cudaTextureDesc>(at(how));
    for (const auto& [flag, member] : kSwitches) sampling.*member = (static_cast<int>(how->flags) & flag) != 0 ? 1 : 0;
    if ((how->flags & CU_TRSF_READ_AS_INTEGER) == 0 && isNormalisable(resource))
      sampling.readMode = cudaReadModeNormalizedFloat;
    check(cudaCreateTextureObject(object, &resource, &sampling, reinterpret_cast<const cudaResourceViewDesc*>(view)));
  });
}

CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* how, CUtexObject object) {
  return call([&] {
    cudaTextureDesc sampling{};
    check(cudaGetTextureObjectTextureDesc(&sampling, object));
    at(how) = commonPart<CUDA_TEXTURE_DESC>(sampling);
    for (const auto& [flag, member] : kSwitches) how->flags |= sampling.*member != 0 ? static_cast<unsigned>(flag) : 0;
    if (sampling.readMode == cudaReadModeElementType && isNormalisable(TextureObject::of(object, false).resource))
      how->flags |= CU_TRSF_READ_AS_INTEGER;
  });
}

CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject object) {
  return call([&] { at(resource) = convert(TextureObject::of(object, false).resource); });
}

CUresult cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* source) {
  return call([&] {
    const cudaResourceDesc resource = convert(at(source));
    check(cudaCreateSurfaceObject(object, &resource));
  });
}

CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject object) {
  return call([&] { at(resource) = convert(TextureObject::of(object, true).resource); });
}
