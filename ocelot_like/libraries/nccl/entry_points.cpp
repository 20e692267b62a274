#include "ocelot_like/libraries/common/entry_points.h"

namespace cudaemu::nccl {

constexpr int kInvalidUsage = 5;

#define X(name) CUDAEMU_UNLESS_DEFINED(name, kInvalidUsage)
#include "ocelot_like/libraries/nccl/entry_points.def"
#undef X

void intercept(loader::Export& function) {
  static constinit const libraries::EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#include "ocelot_like/libraries/nccl/entry_points.def"
  };
  libraries::replace(function, kEntryPoints);
}

}  // namespace cudaemu::nccl
