#pragma once

#include "emulator/execution/warp.h"
#include "emulator/instructions/textures/instructions.h"

namespace cudaemu::emulator {

/// Four channels, as the registers that receive them.
using Texel = std::array<uint32_t, 4>;
using Point = std::array<float, 3>;
using Indices = std::array<int32_t, 3>;

/// What a lookup of only this texel gives.
Texel texelAt(const Texture& texture, const std::byte* bytes);
/// For each lane, the texel of level 0 that has all the weight along one axis. Negative if only a `Sampler` can tell.
void findSoleTexels(const Texture& texture, unsigned axis, const float* coordinates, PerLane<int32_t>& indices);

/// One lane's lookup, with an H100's arithmetic. Each texel that counts is a checked and observed load.
class Sampler {
 public:
  /// For a cube, `at` is a direction.
  Sampler(Warp& warp, const Site& site, unsigned lane, const Texture& texture, Geometry geometry, uint32_t layer,
          Point at, Indices offset);

  /// Filters at once for those of `lanes` whose four texels lie inside a plain 2D texture, and returns them.
  static Mask sampleInside(Warp& warp, const Site& site, const Texture& texture, std::array<const float*, 2> at,
                           Mask lanes, PerLane<Texel>& results);

  Texel sample(float level) const;
  /// One channel of the four texels that a linear filter would weigh.
  Texel gather(unsigned channel) const;
  /// By whole coordinates. What lies outside is zero.
  Texel fetch(Indices at, int32_t level) const;
  /// The level of detail for these derivatives of the coordinates.
  float levelFor(Point alongX, Point alongY) const;

 private:
  struct Span;
  struct Taps;

  Point stepOnFace(Point step) const;
  Span spanOf(const Texture::Level& level, unsigned axis, bool isLinear) const;
  void addLevel(Taps& taps, const Texture::Level& level, int32_t weight) const;
  void addTap(Taps& taps, const Texture::Level& level, Indices at, int32_t weight) const;
  Texel load(const Texture::Level& level, Indices at) const;
  Texel loadAddressed(const Texture::Level& level, Indices at) const;
  Texel loadAcrossEdge(const Texture::Level& level, Indices at) const;
  static std::optional<uint32_t> blendOrdinaryFloats(const Taps& taps, unsigned channel);
  static Texel blend(const Texture& texture, const Taps& taps);

  Warp& warp_;
  const Site& site_;
  unsigned lane_;
  const Texture& texture_;
  Geometry geometry_;
  Point at_;
  Indices offset_;
  int32_t slice_ = 0;
  Point direction_{};
  std::array<Texture::Addressing, 3> addressing_;
};

}  // namespace cudaemu::emulator
