#pragma once

#include "emulator/execution/region.h"

// Checked and observed accesses of any size to global or shared memory, for instructions that move more than a
// register: asynchronous copies, matrix loads and surfaces. `instructions/access.h` is the quicker way for the rest.

namespace cudaemu::emulator {

struct ScatteredAccess {
  AccessShape shape;
  Completion completion = Completion::None;
  uint32_t mbarrier = 0;

  /// Calls `move(lane, bytes)` for each of `lanes` whose generic address is valid, and reports the others. Returns
  /// whether the launch goes on.
  template <class Move>
  bool make(Warp& warp, Mask lanes, const uint64_t* addresses, Move move) const {
    return forEachRegion(warp, lanes, [&](unsigned lane) { return addresses[lane]; }, move);
  }

  /// Likewise for one lane, with `move(bytes)`.
  template <class Move>
  bool make(Warp& warp, unsigned lane, uint64_t address, Move move) const {
    return forEachRegion(
        warp, laneBit(lane), [&](unsigned) { return address; }, [&](unsigned, std::byte* bytes) { move(bytes); });
  }

 private:
  template <class AddressOf, class Move>
  bool forEachRegion(Warp& warp, Mask rest, AddressOf addressOf, Move move) const {
    while (rest != 0) {
      const uint64_t address = addressOf(firstLane(rest));
      const Region region = findRegion(warp, address);
      const bool isPermitted = region.place != Place::Local && permits(region, shape.kind, shape.space);
      const uint64_t origin = address - std::min<uint64_t>(address - region.base, INT32_MAX);
      PerLane<uint32_t> offsets;
      Mask valid = 0;
      for (const unsigned lane : LanesOf{isPermitted ? rest : 0}) {
        const uint64_t own = addressOf(lane);
        offsets[lane] = static_cast<uint32_t>(own - origin);
        if (region.contains(own, shape.size) && (own & (shape.alignment - 1)) == 0 && offsets[lane] == own - origin)
          valid |= laneBit(lane);
      }
      if (!hasLane(valid, firstLane(rest))) {
        if (!reportBadAccess(warp, shape, firstLane(rest), address)) return false;
        rest &= rest - 1;
        continue;
      }
      rest &= ~valid;
      const auto perform = [&] {
        for (const unsigned lane : LanesOf{valid}) move(lane, region.bytes + (origin - region.base) + offsets[lane]);
      };
      if (!shape.site->watchesAccesses) {
        perform();
        continue;
      }
      deliver(warp,
              {shape.site, warp.frame().path, region.allocation, origin, offsets.data(), nullptr, valid, shape.size,
               static_cast<uint16_t>(warp.index), region.place, shape.kind, completion, mbarrier},
              perform);
    }
    return true;
  }
};

}  // namespace cudaemu::emulator
