#include "ocelot_like/libraries/common/entry_points.h"

namespace cudaemu::cusparse {

constexpr int kStatusNotSupported = 10;

#define X(name) CUDAEMU_UNLESS_DEFINED(name, kStatusNotSupported)
#define ROUTINE(name, ...) CUDAEMU_DEFINED(name)
#include "ocelot_like/libraries/cusparse/entry_points.def"
#undef X
#undef ROUTINE

void intercept(loader::Export& function) {
  static constinit const libraries::EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define ROUTINE X
#include "ocelot_like/libraries/cusparse/entry_points.def"
  };
  libraries::replace(function, kEntryPoints);
}

}  // namespace cudaemu::cusparse
