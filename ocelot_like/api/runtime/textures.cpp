// Arrays and their copies, and texture and surface objects.

#include "ocelot_like/device/textures.h"

#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/state.h"

using namespace cudaemu::device;
using namespace cudaemu::api;

namespace {

/// What CUDA 12 and 13 have in common. Version 13 pads them.
constexpr size_t kResourceBytes = offsetof(cudaResourceDesc, res) + sizeof(cudaResourceDesc{}.res.pitch2D);
constexpr size_t kViewBytes = offsetof(cudaResourceViewDesc, lastLayer) + sizeof(unsigned);

uint64_t createObject(const cudaResourceDesc* given, const cudaTextureDesc* sampling,
                      const cudaResourceViewDesc* view) {
  cudaResourceDesc resource{};
  std::memcpy(&resource, &at(given), kResourceBytes);
  cudaResourceViewDesc wholeView{};
  if (view != nullptr) std::memcpy(&wholeView, view, kViewBytes);
  const auto object = std::make_shared<TextureObject>(resource, sampling, view == nullptr ? nullptr : &wholeView);
  object->publishAs(reinterpret_cast<void*>(object->address()), &Context::current());
  return object->address();
}

/// A rectangle of an array. `x` and `width` are in bytes.
CopySide rectangleOf(cudaArray_const_t handle, size_t x, size_t y, size_t width, size_t height) {
  const cudaPitchedPtr memory = find<Array>(handle)->memory;
  require(x <= memory.xsize && width <= memory.xsize - x && y <= memory.ysize && height <= memory.ysize - y);
  return {static_cast<const char*>(memory.ptr) + y * memory.pitch + x, memory.pitch};
}

/// Bytes that run on from row to row.
CopySide runOf(cudaArray_const_t handle, size_t x, size_t y, size_t count) {
  const cudaPitchedPtr memory = find<Array>(handle)->memory;
  require(x < memory.xsize && y < memory.ysize && count <= (memory.ysize - y) * memory.pitch - x);
  return {rectangleOf(handle, x, y, 0, 0).pointer};
}

}  // namespace

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent,
                              unsigned flags) {
  return call([&] {
    cudaArray_t& result = at(array);
    result = std::make_shared<Array>(at(format), extent, flags)->publish(&Context::current());
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height,
                            unsigned flags) {
  return call([&] { check(cudaMalloc3DArray(array, format, {width, height, 0}, flags)); });
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array, const cudaChannelFormatDesc* format,
                                     cudaExtent extent, unsigned levels, unsigned flags) {
  return call([&] {
    cudaMipmappedArray_t& result = at(array);
    result = std::make_shared<MipmappedArray>(at(format), extent, levels, flags)->publish(&Context::current());
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* array, cudaMipmappedArray_const_t whole, unsigned level) {
  return call([&] {
    const auto& levels = find<MipmappedArray>(whole)->levels;
    require(level < levels.size());
    at(array) = levels[level]->handle();
  });
}

cudaError_t cudaFreeArray(cudaArray_t handle) {
  return call([&] {
    if (handle == nullptr) return;
    const auto array = find<Array>(handle);
    require(!array->isLevel);
    array->destroy();
  });
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  return call([&] {
    if (array != nullptr) find<MipmappedArray>(array)->destroy();
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t handle) {
  return call([&] {
    const auto array = find<Array>(handle);
    setIfAsked(format, array->format);
    setIfAsked(extent, array->extent);
    setIfAsked(flags, array->flags);
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
  return call([&] { at(format) = find<Array>(array)->format; });
}

cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* width, const cudaChannelFormatDesc* format, int device) {
  return call([&] {
    require(format != nullptr);
    requireDevice(device);
    at(width) = gpu().limit(cudaDevAttrMaxTexture1DLinearWidth);
  });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
  return call([&] {
    perform(prepareCopy(rectangleOf(to, x, y, width, height), {from, pitch}, {width, height}, towardDevice(kind)),
            kSynchronous);
  });
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    perform(prepareCopy(rectangleOf(to, x, y, width, height), {from, pitch}, {width, height}, towardDevice(kind)),
            stream);
  });
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                  size_t height, cudaMemcpyKind kind) {
  return call([&] {
    perform(prepareCopy({to, pitch}, rectangleOf(from, x, y, width, height), {width, height}, outOfDevice(kind)),
            kSynchronous);
  });
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                       size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    perform(prepareCopy({to, pitch}, rectangleOf(from, x, y, width, height), {width, height}, outOfDevice(kind)),
            stream);
  });
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t toX, size_t toY, cudaArray_const_t from, size_t fromX,
                                     size_t fromY, size_t width, size_t height, cudaMemcpyKind kind) {
  return call([&] {
    perform(prepareCopy(rectangleOf(to, toX, toY, width, height), rectangleOf(from, fromX, fromY, width, height),
                        {width, height}, kind),
            kSynchronous);
  });
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t count, cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopy(runOf(to, x, y, count), {from}, {count}, kind), kSynchronous); });
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t count,
                                   cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] { perform(prepareCopy(runOf(to, x, y, count), {from}, {count}, kind), stream); });
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopy({to}, runOf(from, x, y, count), {count}, kind), kSynchronous); });
}

cudaError_t cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                     cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] { perform(prepareCopy({to}, runOf(from, x, y, count), {count}, kind), stream); });
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t to, size_t toX, size_t toY, cudaArray_const_t from, size_t fromX,
                                   size_t fromY, size_t count, cudaMemcpyKind kind) {
  return call([&] {
    perform(prepareCopy(runOf(to, toX, toY, count), runOf(from, fromX, fromY, count), {count}, kind), kSynchronous);
  });
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* object, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
  return call([&] {
    cudaTextureObject_t& result = at(object);
    result = createObject(resource, &at(sampling), view);
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* object, const cudaResourceDesc* resource) {
  return call([&] {
    cudaSurfaceObject_t& result = at(object);
    result = createObject(resource, nullptr, nullptr);
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) {
  return call([&] {
    if (object != 0) TextureObject::of(object, false).destroy();
  });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t object) {
  return call([&] {
    if (object != 0) TextureObject::of(object, true).destroy();
  });
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource, cudaTextureObject_t object) {
  return call([&] { std::memcpy(&at(resource), &TextureObject::of(object, false).resource, kResourceBytes); });
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource, cudaSurfaceObject_t object) {
  return call([&] { std::memcpy(&at(resource), &TextureObject::of(object, true).resource, kResourceBytes); });
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* sampling, cudaTextureObject_t object) {
  return call([&] { at(sampling) = TextureObject::of(object, false).sampling.value_or(cudaTextureDesc{}); });
}

cudaError_t cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* view, cudaTextureObject_t object) {
  return call([&] {
    const auto& known = TextureObject::of(object, false).view;
    if (!known) fail(cudaErrorInvalidValue);
    std::memcpy(&at(view), &*known, kViewBytes);
  });
}
