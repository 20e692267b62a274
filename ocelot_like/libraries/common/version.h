#pragma once

#include <library_types.h>

#include <array>

#include "ocelot_like/device/failure.h"

namespace cudaemu::libraries {

/// The release of NVIDIA's library that we claim to be.
struct Version {
  int number() const { return major * 1000 + minor * 100 + patch; }
  int property(libraryPropertyType type) const {
    device::require(static_cast<unsigned>(type) <= PATCH_LEVEL);
    return std::array{major, minor, patch}[type];
  }

  int major, minor, patch;
};

}  // namespace cudaemu::libraries
