#pragma once

#include <cstring>
#include <vector>

#include "emulator/execution/ranges.h"

// Checked and observed accesses of any size to global or shared memory, for instructions that move more than a
// register: asynchronous copies, matrix loads and surfaces. `instructions/access.h` is the quicker way for the rest.

namespace cudaemu::emulator {

struct ScatteredAccess {
  AccessShape shape;
  Completion completion = Completion::None;
  uint32_t mbarrier = 0;

  /// Calls `move(lane, bytes)` for each of `lanes` whose generic address is valid, and reports the others. Returns
  /// whether the launch goes on. A store's `move` may be called on a copy first, to learn what it writes.
  template <class Move>
  bool make(Warp& warp, Mask lanes, const uint64_t* addresses, Move move) const {
    for (Mask rest = lanes; rest != 0;) {
      const uint64_t address = addresses[firstLane(rest)];
      const ValidRange range = findRange(warp, address);
      if (!isValid(range, address)) {
        if (!reportBadAccess(warp, shape, firstLane(rest), address)) return false;
        rest &= rest - 1;
        continue;
      }
      const uint32_t misalignment = shape.alignment - 1;
      const uint64_t origin = address - (std::min<uint64_t>(address - range.base, INT32_MAX) & ~uint64_t{misalignment});
      const auto limit =
          static_cast<uint32_t>(std::min<uint64_t>(range.base + range.size - shape.size - origin, UINT32_MAX));
      PerLane<uint32_t> offsets;
      PerLane<uint32_t> faults;
      uint32_t anyFault = 0;
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const uint64_t offset = addresses[lane] - origin;
        offsets[lane] = static_cast<uint32_t>(offset);
        anyFault |= faults[lane] =
            static_cast<uint32_t>(offset >> 32) | (offsets[lane] & misalignment) | (offsets[lane] > limit ? 1 : 0);
      }
      Mask valid = rest;
      for (const unsigned lane : LanesOf{anyFault == 0 ? 0 : rest})
        valid &= faults[lane] == 0 ? kAllLanes : ~laneBit(lane);
      rest &= ~valid;
      perform(warp, range, origin, offsets.data(), valid, rest != 0, move);
    }
    return true;
  }

  /// Likewise for one lane, with `move(bytes)`.
  template <class Move>
  bool make(Warp& warp, unsigned lane, uint64_t address, Move move) const {
    static constexpr PerLane<uint32_t> kNoOffsets{};
    const ValidRange range = findRange(warp, address);
    if (!isValid(range, address)) return reportBadAccess(warp, shape, lane, address);
    perform(warp, range, address, kNoOffsets.data(), laneBit(lane), false,
            [&](unsigned /*lane*/, std::byte* bytes) { move(bytes); });
    return true;
  }

 private:
  bool isValid(const ValidRange& range, uint64_t address) const {
    return range.contains(address, shape.size) && (address & (shape.alignment - 1)) == 0 &&
           range.place != Place::Local && permits(range, shape.kind, shape.space);
  }

  template <class Move>
  void perform(Warp& warp, const ValidRange& range, uint64_t origin, const uint32_t* offsets, Mask lanes, bool hasMore,
               Move move) const {
    std::byte* const bytes = range.bytes + (origin - range.base);
    const auto moveAll = [&] {
      if (lanes == kAllLanes) {
        for (unsigned lane = 0; lane < kWarpSize; ++lane) move(lane, bytes + offsets[lane]);
      } else {
        for (const unsigned lane : LanesOf{lanes}) move(lane, bytes + offsets[lane]);
      }
    };
    if (!shape.site->watchesAccesses) return moveAll();
    // The thread's own earlier loads must not seem to come after an asynchronous store.
    if (completion != Completion::None && shape.kind != AccessKind::Load) warp.block.drainLog(false);
    Access access{shape.site,
                  warp.frame().path,
                  range.allocation,
                  origin,
                  offsets,
                  nullptr,
                  lanes,
                  shape.size,
                  static_cast<uint16_t>(warp.index),
                  range.place,
                  shape.kind,
                  completion,
                  mbarrier,
                  hasMore};
    std::array<PerLane<uint32_t>, 4> values;
    std::vector<std::byte> bulkValues;
    const bool wantsValues = shape.kind == AccessKind::Store && shape.site->wantsValues;
    if (wantsValues && shape.size <= 4 * values.size()) {
      for (const unsigned lane : LanesOf{lanes}) {
        std::array<uint32_t, 4> words{};
        move(lane, reinterpret_cast<std::byte*>(words.data()));
        for (size_t n = 0; n < words.size(); ++n) values[n][lane] = words[n];
      }
      access.values = values.data();
    } else if (wantsValues && completion != Completion::None) {
      bulkValues.resize(shape.size);
      if (range.place == Place::Shared) std::memcpy(bulkValues.data(), bytes, shape.size);  // A tile may have gaps.
      move(firstLane(lanes), bulkValues.data());
      access.bulkValues = bulkValues.data();
    }
    deliver(warp, access, moveAll);
  }
};

}  // namespace cudaemu::emulator
