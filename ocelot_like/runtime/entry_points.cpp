// Each public name gets a weak definition here that says "not supported". A real one elsewhere replaces it.

#include "ocelot_like/runtime/entry_points.h"

#include <algorithm>

#define X(name) \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() { return cudaemu::runtime::notSupported(#name); }
#include "ocelot_like/runtime/entry_points.def"
#undef X

namespace cudaemu::runtime {
namespace {

struct EntryPoint {
  std::string_view name;
  int (*function)();
};

constinit const EntryPoint kEntryPoints[] = {
    // NOLINT(*-avoid-c-arrays)
#define X(name) {#name, name},
#include "ocelot_like/runtime/entry_points.def"
#undef X
};

}  // namespace

void* findEntryPoint(std::string_view name) {
  const EntryPoint* found = std::ranges::lower_bound(kEntryPoints, name, {}, &EntryPoint::name);
  return found != std::end(kEntryPoints) && found->name == name ? reinterpret_cast<void*>(found->function) : nullptr;
}

}  // namespace cudaemu::runtime
