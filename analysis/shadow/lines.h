#pragma once

#include <algorithm>

#include "emulator/tool/host.h"
#include "emulator/tool/tool.h"

// How a warp's access falls into the lines by which shadow memory is kept.

namespace cudaemu::analysis {

using emulator::areHalvesDense;
using emulator::isDense;
using emulator::lanesAt;
using emulator::Mask;

inline constexpr unsigned kLineBytes = 128;

/// Bit n stands for byte n of a line.
using LineBytes = __uint128_t;

/// `count` is at least 1.
inline LineBytes byteRange(unsigned first, unsigned count) { return ~LineBytes{0} >> (kLineBytes - count) << first; }
inline unsigned lastLane(Mask lanes) { return 31 - static_cast<unsigned>(std::countl_zero(lanes)); }
inline bool isContiguous(Mask lanes) { return ((lanes + (lanes & (0 - lanes))) & lanes) == 0; }

/// Evenly spaced lanes within one line.
struct LanePattern {
  Mask lanes = 0;
  int16_t origin = 0;  ///< Where lane 0 would begin.
  int8_t stride = 0;
  uint8_t size = 0;

  unsigned offset(unsigned lane) const { return static_cast<unsigned>(origin + stride * static_cast<int>(lane)); }
  unsigned begin() const { return offset(stride >= 0 ? emulator::firstLane(lanes) : lastLane(lanes)); }
  unsigned end() const { return offset(stride >= 0 ? lastLane(lanes) : emulator::firstLane(lanes)) + size; }
  LineBytes bytes(unsigned lane) const { return byteRange(offset(lane), size); }
  LineBytes bytes() const {
    if (stride == 0 || (std::abs(stride) == size && isContiguous(lanes))) return byteRange(begin(), end() - begin());
    LineBytes all = 0;
    for (const unsigned lane : emulator::LanesOf{lanes}) all |= bytes(lane);
    return all;
  }
  bool isLike(const LanePattern& other) const {
    return origin == other.origin && stride == other.stride && size == other.size;
  }
};

/// Evenly spaced lanes, less than a line apart.
struct Run {
  Mask lanes;
  int32_t stride;
};

/// The run that begins at the first of `lanes`.
inline Run firstRun(const uint32_t* offsets, Mask lanes) {
  const unsigned first = emulator::firstLane(lanes);
  const Mask others = lanes & (lanes - 1);
  if (others == 0) return {lanes, 0};
  const unsigned second = emulator::firstLane(others);
  auto stride = static_cast<int32_t>(offsets[second] - offsets[first]);
  if (stride <= -int{kLineBytes} || stride >= int{kLineBytes}) return {emulator::laneBit(first), 0};
  if (second != first + 1) stride /= static_cast<int32_t>(second - first);
  const auto step = static_cast<uint32_t>(stride);
  return {lanes & lanesAt(offsets, offsets[first] - first * step, step), stride};
}

/// Calls `visit(line, pattern)` for each part of the access, where `line` is a generic address over `kLineBytes`.
template <class Visit>
void forEachPattern(const emulator::Access& access, Mask lanes, Visit visit) {
  const unsigned size = access.size;
  if (size == 4 && isDense(access.offsets, lanes, 4) && access.address(0) % kLineBytes == 0)
    return visit(access.address(0) / kLineBytes, LanePattern{lanes, 0, 4, 4});
  if (size > 16 || (size & (size - 1)) != 0 || (access.address(emulator::firstLane(lanes)) & (size - 1)) != 0) {
    for (const unsigned lane : emulator::LanesOf{lanes}) {
      for (uint64_t at = access.address(lane), end = at + size; at < end; at += kLineBytes - at % kLineBytes) {
        visit(at / kLineBytes, LanePattern{emulator::laneBit(lane), static_cast<int16_t>(at % kLineBytes), 0,
                                           static_cast<uint8_t>(std::min(end - at, kLineBytes - at % kLineBytes))});
      }
    }
    return;
  }
  while (lanes != 0) {
    const Run run = firstRun(access.offsets, lanes);
    lanes &= ~run.lanes;
    for (Mask rest = run.lanes; rest != 0;) {
      const unsigned first = emulator::firstLane(rest);
      const uint64_t address = access.address(first);
      const auto offset = static_cast<int>(address % kLineBytes);
      int further = emulator::kWarpSize;
      if (run.stride == 4) {
        further = (int{kLineBytes} - 1 - offset) / 4;
      } else if (run.stride != 0) {
        further = (run.stride > 0 ? int{kLineBytes} - 1 - offset : -offset) / run.stride;
      }
      const auto within =
          rest & static_cast<Mask>((uint64_t{2} << std::min(31, static_cast<int>(first) + further)) - 1);
      visit(address / kLineBytes,
            LanePattern{within, static_cast<int16_t>(offset - run.stride * static_cast<int>(first)),
                        static_cast<int8_t>(run.stride), static_cast<uint8_t>(size)});
      rest &= ~within;
    }
  }
}

}  // namespace cudaemu::analysis
