#include "ocelot_like/api/runtime/entry_points.h"

#include <algorithm>

#include "ocelot_like/api/common/unsupported.h"

// A real definition takes the place of a weak one. Neither these nor the table need to know any parameters.
#define X(name)                                                              \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() {          \
    return cudaemu::api::notSupported(#name, cudaemu::device::Api::Runtime); \
  }
#define THUNK(name, ...) extern "C" [[gnu::visibility("default")]] int name();
#define ALIAS THUNK
#define PER_THREAD THUNK
#define BY_TOOLKIT THUNK
#define BY_TOOLKIT_PER_THREAD THUNK
#include "ocelot_like/api/runtime/entry_points.def"
#undef X
#undef THUNK

namespace cudaemu::runtime {
namespace {

struct EntryPoint {
  std::string_view name;
  int (*function)();
};

constinit const EntryPoint kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define THUNK X
#include "ocelot_like/api/runtime/entry_points.def"
};

}  // namespace

void* findEntryPoint(std::string_view name) {
  const EntryPoint* found = std::ranges::lower_bound(kEntryPoints, name, {}, &EntryPoint::name);
  return found != std::end(kEntryPoints) && found->name == name ? reinterpret_cast<void*>(found->function) : nullptr;
}

}  // namespace cudaemu::runtime
