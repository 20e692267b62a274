#include "ocelot_like/libraries/common/entry_points.h"

namespace cudaemu::cufft {

constexpr int kStatusNotSupported = 16;

#define X(name) CUDAEMU_UNLESS_DEFINED(name, kStatusNotSupported)
#include "ocelot_like/libraries/cufft/entry_points.def"
#undef X

void intercept(loader::Export& function) {
  static constinit const libraries::EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#include "ocelot_like/libraries/cufft/entry_points.def"
  };
  libraries::replace(function, kEntryPoints);
}

}  // namespace cudaemu::cufft
