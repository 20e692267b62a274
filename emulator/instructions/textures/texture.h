#pragma once

#include <array>
#include <cstdint>

namespace cudaemu::emulator {

/// A texture or surface object. It lies in constant memory of its own, and its address is the program's handle, so a
/// destroyed one is a use after free like any other.
struct Texture {
  /// In the orders of `cudaChannelFormatKind` and `cudaTextureAddressMode`.
  enum class Channel : uint8_t { Signed, Unsigned, Float };
  enum class Addressing : uint8_t { Wrap, Clamp, Mirror, Border };
  static constexpr uint32_t kTextureMagic = 0x74786554;
  static constexpr uint32_t kSurfaceMagic = 0x66727553;
  static constexpr unsigned kMostLevels = 18;

  /// Rows follow each other at `pitch`, through all slices. A slice is a layer, a cube's face or a step in z.
  struct Level {
    uint64_t address = 0;
    uint64_t pitch = 0;
    std::array<uint32_t, 3> size{1, 1, 1};

    uint64_t rowAt(uint64_t y, uint64_t slice) const { return address + (slice * size[1] + y) * pitch; }
  };

  uint32_t magic = kTextureMagic;
  Channel channel = Channel::Float;
  uint8_t channelCount = 1;
  uint8_t channelBytes = 4;
  uint8_t levelCount = 1;
  std::array<uint32_t, 3> reportedSize{};  ///< What queries give for level 0.
  std::array<Level, kMostLevels> levels{};

  std::array<Addressing, 3> addressing{};
  bool normalisesCoordinates = false;
  bool normalisesValues = false;
  bool isSrgb = false;
  bool isSeamless = false;
  bool filtersTexels = false;
  bool filtersLevels = false;
  float levelBias = 0;
  float leastLevel = 0;
  float mostLevel = 0;
  std::array<float, 4> border{};

  uint32_t texelBytes() const { return uint32_t{channelCount} * channelBytes; }
};

}  // namespace cudaemu::emulator
