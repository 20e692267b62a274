#pragma once

#include <texture_types.h>

#include <vector>

#include "emulator/instructions/textures/texture.h"
#include "emulator/memory/allocation.h"
#include "ocelot_like/device/copies.h"

// CUDA arrays, and the texture and surface objects that read them.

namespace cudaemu::device {

/// Its memory is an ordinary device allocation, so every checker sees it.
struct Array : ArrayStorage {
  /// Fails as a GPU would refuse it.
  Array(const cudaChannelFormatDesc& texel, cudaExtent size, unsigned arrayFlags);

  /// The layers of a layered array and the faces of a cube map do not shrink from level to level.
  bool hasSlices() const { return (flags & (cudaArrayLayered | cudaArrayCubemap)) != 0; }
  /// Waits for the device, as cudaFree does.
  void destroy();

  const cudaChannelFormatDesc format;
  const cudaExtent extent;  ///< As the program gave it: 0 for a dimension that it lacks.
  const unsigned flags;
  bool isLevel = false;
};

struct MipmappedArray : Object {
  MipmappedArray(const cudaChannelFormatDesc& texel, cudaExtent size, unsigned levelCount, unsigned flags);
  void destroy();

  std::vector<std::shared_ptr<Array>> levels;
};

/// A texture object, or without `sampling` a surface object.
class TextureObject : public Object {
 public:
  TextureObject(const cudaResourceDesc& source, const cudaTextureDesc* how, const cudaResourceViewDesc* through);
  ~TextureObject() override;

  /// What the program holds: the address of an `emulator::Texture`.
  uint64_t address() const { return descriptor_->base; }
  static TextureObject& of(uint64_t address, bool isSurface);
  /// Kernels that were launched before may still use it.
  void destroy();

  const cudaResourceDesc resource;
  const std::optional<cudaTextureDesc> sampling;
  const std::optional<cudaResourceViewDesc> view;

 private:
  Context& context_;
  emulator::Allocation* descriptor_ = nullptr;
};

}  // namespace cudaemu::device
