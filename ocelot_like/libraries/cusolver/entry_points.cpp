#include "ocelot_like/libraries/common/entry_points.h"

namespace cudaemu::cusolver {

constexpr int kStatusNotSupported = 9;

#define X(name) CUDAEMU_UNLESS_DEFINED(name, kStatusNotSupported)
#define SIZES(name, ...) CUDAEMU_DEFINED(name)
#define ROUTINE(name, ...) CUDAEMU_DEFINED(name)
#include "ocelot_like/libraries/cusolver/entry_points.def"
#undef X
#undef SIZES
#undef ROUTINE

void intercept(loader::Export& function) {
  static constinit const libraries::EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define SIZES X
#define ROUTINE X
#include "ocelot_like/libraries/cusolver/entry_points.def"
  };
  libraries::replace(function, kEntryPoints);
}

}  // namespace cudaemu::cusolver
