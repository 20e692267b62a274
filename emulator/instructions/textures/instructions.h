#pragma once

#include "emulator/execution/decoder.h"
#include "emulator/instructions/textures/texture.h"

// The texture and surface instructions. They go lane by lane, so they are built once and not for each SIMD build.

namespace cudaemu::emulator {

/// The family `Texture`.
void decodeTexture(Decoder& decoder);
void decodeSurface(Decoder& decoder);

struct Geometry {
  unsigned axes;
  bool isLayered;
  bool isCube;
  bool hasSamples = false;

  /// Takes `.2d` or the like.
  static Geometry take(Decoder& decoder);
};

/// `[handle, {sample, layer, coordinates...}]`
struct TexelOperand {
  TexelOperand(Decoder& decoder, size_t operand, Geometry geometry, ptx::Type coordinateType);

  Slot handle;
  Slot layer;
  Slot sample;
  std::array<Slot, 3> coordinates{};
};

/// The object whose handle `lane` holds. If there is none, that is reported, and `warp.alive()` says whether the launch
/// goes on.
const Texture* findTexture(Warp& warp, const Site& site, Slot handle, unsigned lane, uint32_t magic);

}  // namespace cudaemu::emulator
