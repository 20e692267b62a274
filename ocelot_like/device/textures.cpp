#include "ocelot_like/device/textures.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/memory/address_space.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

using emulator::Texture;

/// One, two or four equal channels.
void setFormat(Texture& texture, const cudaChannelFormatDesc& format) {
  if (format.f > cudaChannelFormatKindNone)
    giveUp("block-compressed, planar and packed array formats are not supported; use plain channels");
  const int bits = format.x;
  const int count = format.y == 0 ? 1 : format.z == 0 ? 2 : 4;
  const int leastBits = format.f == cudaChannelFormatKindFloat ? 16 : 8;
  require(format.f != cudaChannelFormatKindNone && (bits == 8 || bits == 16 || bits == 32) && bits >= leastBits &&
              format.y == (count > 1 ? bits : 0) && format.z == (count > 2 ? bits : 0) && format.w == format.z,
          cudaErrorInvalidChannelDescriptor);
  texture.channel = static_cast<Texture::Channel>(format.f);
  texture.channelCount = static_cast<uint8_t>(count);
  texture.channelBytes = static_cast<uint8_t>(bits / 8);
}

void requireValidExtent(cudaExtent size, unsigned flags) {
  const auto within = [&](std::initializer_list<cudaDeviceAttr> limits, std::array<size_t, 3> sizes) {
    for (size_t n = 0; n < limits.size(); ++n) require(sizes[n] != 0 && sizes[n] <= gpu().limit(limits.begin()[n]));
  };
  const auto [width, height, depth] = size;
  const bool isLayered = (flags & cudaArrayLayered) != 0;
  if ((flags & (cudaArraySparse | cudaArrayDeferredMapping)) != 0)
    giveUp("sparse and deferred arrays are not supported");
  require(flags < 2 * cudaArrayColorAttachment &&
          ((flags & cudaArrayTextureGather) == 0 || (height != 0 && depth == 0)));
  if ((flags & cudaArrayCubemap) != 0) {
    require(width == height && (isLayered ? depth % 6 == 0 : depth == 6));
    within({cudaDevAttrMaxTextureCubemapLayeredWidth, cudaDevAttrMaxTextureCubemapLayeredLayers}, {width, depth});
  } else if (isLayered) {
    within({cudaDevAttrMaxTexture2DLayeredWidth, cudaDevAttrMaxTexture2DLayeredHeight,
            cudaDevAttrMaxTexture2DLayeredLayers},
           {width, std::max<size_t>(height, 1), depth});
  } else if (depth > gpu().limit(cudaDevAttrMaxTexture3DDepth)) {
    within({cudaDevAttrMaxTexture3DWidthAlt, cudaDevAttrMaxTexture3DHeightAlt, cudaDevAttrMaxTexture3DDepthAlt},
           {width, height, depth});
  } else if (depth != 0) {
    within({cudaDevAttrMaxTexture3DWidth, cudaDevAttrMaxTexture3DHeight}, {width, height});
  } else {
    within({cudaDevAttrMaxTexture2DWidth, cudaDevAttrMaxTexture2DHeight}, {width, std::max<size_t>(height, 1)});
  }
}

std::array<uint32_t, 3> sizeOf(size_t width, size_t height, size_t depth) {
  return {static_cast<uint32_t>(width), static_cast<uint32_t>(height), static_cast<uint32_t>(depth)};
}

void setArrays(Texture& texture, std::span<const std::shared_ptr<Array>> arrays, const cudaResourceViewDesc* view) {
  if (view != nullptr) {
    require(view->firstMipmapLevel <= view->lastMipmapLevel && view->lastMipmapLevel < arrays.size());
    arrays = arrays.subspan(view->firstMipmapLevel, view->lastMipmapLevel - view->firstMipmapLevel + 1);
  }
  const Array& first = *arrays.front();
  setFormat(texture, first.format);
  texture.levelCount = static_cast<uint8_t>(arrays.size());
  for (size_t n = 0; n < arrays.size(); ++n) {
    const auto& [address, pitch, rowBytes, rows] = arrays[n]->memory;
    Texture::Level& level = texture.levels[n];
    level = {reinterpret_cast<uint64_t>(address), pitch,
             sizeOf(arrays[n]->extent.width, rows, std::max<size_t>(arrays[n]->extent.depth, 1))};
    if (view == nullptr || (first.flags & cudaArrayLayered) == 0) continue;
    require(view->firstLayer <= view->lastLayer && view->lastLayer < level.size[2]);
    level.address = level.rowAt(0, view->firstLayer);
    level.size[2] = view->lastLayer - view->firstLayer + 1;
  }
  const auto [width, height, depth] = first.extent;
  texture.reportedSize =
      height == 0 ? sizeOf(width, depth, 0) : sizeOf(width, height, first.flags == cudaArrayCubemap ? 0 : depth);
}

/// The plain view formats come in threes, of one, two and four channels.
void setViewFormat(Texture& texture, cudaResourceViewFormat view) {
  if (view == cudaResViewFormatNone) return;
  if (view > cudaResViewFormatFloat4) giveUp("block-compressed resource views are not supported; use plain channels");
  const auto row = static_cast<size_t>(view - 1) / 3;
  const uint32_t bytes = texture.texelBytes();
  texture.channel = row >= 6       ? Texture::Channel::Float
                    : row % 2 == 0 ? Texture::Channel::Unsigned
                                   : Texture::Channel::Signed;
  texture.channelBytes = std::array<uint8_t, 8>{1, 1, 2, 2, 4, 4, 2, 4}[row];
  texture.channelCount = static_cast<uint8_t>(1 << (view - 1) % 3);
  require(texture.texelBytes() == bytes);
}

void setMemory(Texture& texture, const void* start, uint64_t pitch, uint64_t width, uint64_t height) {
  const auto address = reinterpret_cast<uint64_t>(start);
  require(address % gpu().limit(cudaDevAttrTextureAlignment) == 0 && allocationAt(start) != nullptr && width != 0 &&
          height != 0);
  texture.levels[0] = {address, pitch, sizeOf(width, height, 1)};
  texture.reportedSize = sizeOf(width, pitch == 0 ? 0 : height, 0);
}

void setResource(Texture& texture, const cudaResourceDesc& resource, const cudaResourceViewDesc* view) {
  const auto& [array, mipmap, linear, pitched] =
      std::tie(resource.res.array, resource.res.mipmap, resource.res.linear, resource.res.pitch2D);
  require(view == nullptr || resource.resType <= cudaResourceTypeMipmappedArray);
  switch (resource.resType) {
    case cudaResourceTypeArray: return setArrays(texture, std::array{find<Array>(array.array)}, view);
    case cudaResourceTypeMipmappedArray: return setArrays(texture, find<MipmappedArray>(mipmap.mipmap)->levels, view);
    case cudaResourceTypeLinear:
      setFormat(texture, linear.desc);
      require(linear.sizeInBytes / texture.texelBytes() <= gpu().limit(cudaDevAttrMaxTexture1DLinearWidth));
      return setMemory(texture, linear.devPtr, 0, linear.sizeInBytes / texture.texelBytes(), 1);
    case cudaResourceTypePitch2D:
      setFormat(texture, pitched.desc);
      require(pitched.width <= gpu().limit(cudaDevAttrMaxTexture2DLinearWidth) &&
              pitched.height <= gpu().limit(cudaDevAttrMaxTexture2DLinearHeight) &&
              pitched.pitchInBytes % gpu().limit(cudaDevAttrTexturePitchAlignment) == 0 &&
              pitched.pitchInBytes >= pitched.width * texture.texelBytes());
      return setMemory(texture, pitched.devPtr, pitched.pitchInBytes, pitched.width, pitched.height);
    default: fail(cudaErrorInvalidValue);
  }
}

void setSampling(Texture& texture, const cudaTextureDesc& sampling, cudaResourceType source) {
  const bool isFloat = texture.channel == Texture::Channel::Float;
  for (unsigned axis = 0; axis < 3; ++axis) {
    require(static_cast<unsigned>(sampling.addressMode[axis]) <= cudaAddressModeBorder);
    texture.addressing[axis] = static_cast<Texture::Addressing>(sampling.addressMode[axis]);
  }
  texture.normalisesCoordinates = sampling.normalizedCoords != 0 || source == cudaResourceTypeMipmappedArray;
  texture.normalisesValues = sampling.readMode == cudaReadModeNormalizedFloat;
  texture.filtersTexels = sampling.filterMode == cudaFilterModeLinear && source != cudaResourceTypeLinear;
  texture.filtersLevels = sampling.mipmapFilterMode == cudaFilterModeLinear;
  require(!texture.normalisesValues || (!isFloat && texture.channelBytes < 4), cudaErrorInvalidNormSetting);
  require(!texture.filtersTexels || isFloat || texture.normalisesValues, cudaErrorInvalidFilterSetting);
  if (sampling.maxAnisotropy > 1 && texture.levelCount > 1)
    giveUp("anisotropic filtering is not supported; set maxAnisotropy to 1");
  texture.isSrgb = sampling.sRGB != 0 && texture.channel == Texture::Channel::Unsigned && texture.channelBytes == 1;
  texture.isSeamless = sampling.seamlessCubemap != 0;
  texture.levelBias = sampling.mipmapLevelBias;
  texture.leastLevel = sampling.minMipmapLevelClamp;
  texture.mostLevel = sampling.maxMipmapLevelClamp;
  std::ranges::copy(sampling.borderColor, texture.border.begin());
}

template <class T>
std::optional<T> copyOf(const T* given) {
  return given == nullptr ? std::nullopt : std::optional(*given);
}

}  // namespace

Array::Array(const cudaChannelFormatDesc& texel, cudaExtent size, unsigned arrayFlags)
    : format(texel), extent(size), flags(arrayFlags) {
  Texture described;
  setFormat(described, format);
  requireValidExtent(size, flags);
  elementBytes = described.texelBytes();
  const size_t rowBytes = size.width * elementBytes;
  const size_t rows = std::max<size_t>(size.height, 1);
  memory = {allocate(emulator::MemoryKind::Device, rowBytes * rows * std::max<size_t>(size.depth, 1)), rowBytes,
            rowBytes, rows};
}

void Array::destroy() {
  Capture::requireNoneForbids();
  void* bytes = memory.ptr;
  retire();
  release(bytes);
}

MipmappedArray::MipmappedArray(const cudaChannelFormatDesc& texel, cudaExtent size, unsigned levelCount,
                               unsigned flags) {
  const auto halve = [](size_t& length) { length = length <= 1 ? length : length / 2; };
  for (bool shrinks = true; shrinks && levels.size() < std::max(levelCount, 1U);) {
    Array& level = *levels.emplace_back(std::make_shared<Array>(texel, size, flags));
    level.isLevel = true;
    shrinks = size.width > 1 || size.height > 1 || (size.depth > 1 && !level.hasSlices());
    halve(size.width);
    halve(size.height);
    if (!level.hasSlices()) halve(size.depth);
  }
}

void MipmappedArray::destroy() {
  Capture::requireNoneForbids();
  const std::vector<std::shared_ptr<Array>> all = std::move(levels);
  retire();
  for (const auto& level : all) level->destroy();
}

TextureObject::TextureObject(const cudaResourceDesc& source, const cudaTextureDesc* how,
                             const cudaResourceViewDesc* through)
    : resource(source), sampling(copyOf(how)), view(copyOf(through)), context_(Context::current()) {
  Capture::requireNoneForbids();
  Texture texture{.magic = sampling ? Texture::kTextureMagic : Texture::kSurfaceMagic};
  require(sampling || resource.resType == cudaResourceTypeArray);
  setResource(texture, resource, through);
  if (view) setViewFormat(texture, view->format);
  if (sampling) setSampling(texture, *sampling, resource.resType);
  descriptor_ = machine().memory.allocate({.kind = emulator::MemoryKind::Constant,
                                           .size = sizeof texture,
                                           .device = context_.device.ordinal,
                                           .name = sampling ? "texture object" : "surface object",
                                           .origin = {caller()}});
  require(descriptor_ != nullptr, cudaErrorMemoryAllocation);
  std::memcpy(descriptor_->bytes, &texture, sizeof texture);
}

TextureObject::~TextureObject() { machine().memory.free(*descriptor_, {caller()}); }

TextureObject& TextureObject::of(uint64_t address, bool isSurface) {
  const auto found = tryFind<TextureObject>(reinterpret_cast<void*>(address));
  require(found && found->sampling.has_value() != isSurface);
  return *found;
}

void TextureObject::destroy() {
  Capture::requireNoneForbids();
  const auto self = shared_from_this();
  retire();
  waitQuietlyFor(context_.join());
}

}  // namespace cudaemu::device
