#pragma once

#include <string>

#include "analysis/shadow/record.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {

struct Advice {
  std::string note;
  std::string hint;
};

/// Where a race's two accesses are.
struct RaceScene {
  const emulator::Launch& launch;
  std::span<const Traits> traits;  ///< By site.
  DevicePoint earlier;
  DevicePoint later;
};

/// Why two accesses race, and what would mend it. It names what the kernel has there already, and how that falls short.
Advice adviceOn(const Race& race, const RaceScene& scene);

/// The write of a race between a read and a write races with itself too, which a barrier between the two would not
/// mend.
void adviseOnCollision(Finding& race);

}  // namespace cudaemu::analysis
