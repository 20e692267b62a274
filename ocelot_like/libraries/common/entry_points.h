#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "ocelot_like/api/common/unsupported.h"
#include "ocelot_like/loader/interpose.h"

// For the entry_points.cpp of a library that is replaced whole. It must see none of NVIDIA's declarations, and so needs
// to know no parameters.

/// A name that another file must define.
#define CUDAEMU_DEFINED(name) extern "C" [[gnu::visibility("default")]] int name();
/// A name that makes the run incomplete and returns `status`, unless a real definition takes this weak one's place.
#define CUDAEMU_UNLESS_DEFINED(name, status)                        \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() { \
    return cudaemu::libraries::notSupported(#name, status);         \
  }

namespace cudaemu::libraries {

[[gnu::noinline]] inline int notSupported(const char* name, int status) {
  api::notSupported(name, device::Api::Library);
  return status;
}

struct EntryPoint {
  std::string_view name;
  int (*ours)();
};

inline void replace(loader::Export& function, std::span<const EntryPoint> all) {
  const auto found = std::ranges::find(all, function.name, &EntryPoint::name);
  if (found != all.end()) function.ours = reinterpret_cast<void*>(found->ours);
}

}  // namespace cudaemu::libraries
