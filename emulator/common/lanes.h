#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace cudaemu::emulator {

inline constexpr unsigned kWarpSize = 32;

/// Bit n stands for lane n.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

constexpr Mask laneBit(unsigned lane) { return Mask{1} << lane; }
constexpr Mask lowLanes(uint64_t count) {
  return count >= kWarpSize ? kAllLanes : laneBit(static_cast<unsigned>(count)) - 1;
}
constexpr bool hasLane(Mask mask, unsigned lane) { return (mask >> lane & 1) != 0; }
constexpr unsigned firstLane(Mask mask) { return static_cast<unsigned>(std::countr_zero(mask)); }
constexpr unsigned countLanes(Mask mask) { return static_cast<unsigned>(std::popcount(mask)); }

/// The warps of a block that are in one warpgroup with `warp`. Bit n stands for warp n.
constexpr uint32_t warpgroupOf(unsigned warp) { return 0xfU << warp / 4 * 4; }

/// `for (unsigned lane : LanesOf{mask})`
struct LanesOf {
  Mask rest;

  LanesOf begin() const { return *this; }
  static LanesOf end() { return {0}; }
  unsigned operator*() const { return firstLane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LanesOf&) const = default;
};

template <class T>
struct alignas(64) PerLane : std::array<T, kWarpSize> {};

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  uint32_t operator[](unsigned axis) const { return std::array{x, y, z, 0U}[axis]; }
  /// The coordinates of element `linear` in a box of this size, x fastest.
  Dim3 locate(uint64_t linear) const {
    if (linear < x) return {static_cast<uint32_t>(linear), 0, 0};
    return {static_cast<uint32_t>(linear % x), static_cast<uint32_t>(linear / x % y),
            static_cast<uint32_t>(linear / x / y)};
  }
  uint64_t linear(Dim3 index) const { return (uint64_t{index.z} * y + index.y) * x + index.x; }
  bool operator==(const Dim3&) const = default;
};

constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace cudaemu::emulator
