#include "ocelot_like/libraries/common/entry_points.h"

constexpr int kStatusNotSupported = 15;

#define X(name) CUDAEMU_UNLESS_DEFINED(name, kStatusNotSupported)
#define ROUTINE(name, ...) CUDAEMU_DEFINED(name)
#define TRANSFER ROUTINE
#define BOTH(name, ...) ROUTINE(name, __VA_ARGS__) ROUTINE(name##_64, __VA_ARGS__)
#include "ocelot_like/libraries/cublas/entry_points.def"
#undef X
#undef ROUTINE

namespace cudaemu::cublas {

void intercept(loader::Export& function) {
  static constinit const libraries::EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define ROUTINE X
#include "ocelot_like/libraries/cublas/entry_points.def"
  };
  libraries::replace(function, kEntryPoints);
}

}  // namespace cudaemu::cublas
