#include "ocelot_like/api/driver/entry_points.h"

#include <algorithm>

#include "ocelot_like/api/common/unsupported.h"

// A real definition takes the place of a weak one. Neither these nor the table need to know any parameters.
#define X(name, since)                                                      \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() {         \
    return cudaemu::api::notSupported(#name, cudaemu::device::Api::Driver); \
  }
#define SAME(name, ...) extern "C" [[gnu::visibility("default")]] int name();
#define PER_THREAD SAME
#include "ocelot_like/api/driver/entry_points.def"
#undef X
#undef SAME
#undef PER_THREAD

namespace cudaemu::driver {
namespace {

constexpr int kPerThreadTwin = -1;

struct EntryPoint {
  std::string_view name;
  int (*function)();
  int since;
};

constinit const EntryPoint kEntryPoints[] = {
#define X(name, since) {#name, name, since},
#define SAME(name, since, target) X(name, since)
#define PER_THREAD(name, target) X(name, kPerThreadTwin)
#include "ocelot_like/api/driver/entry_points.def"
};

}  // namespace

Lookup findEntryPoint(std::string_view name, int version, bool isPerThread) {
  Lookup found;
  std::string_view chosen;
  const EntryPoint* entry = std::ranges::lower_bound(kEntryPoints, name, {}, &EntryPoint::name);
  for (; entry != std::end(kEntryPoints) && entry->name.starts_with(name); ++entry) {
    if (entry->name != name && entry->name[name.size()] != '_') continue;
    if (entry->since == kPerThreadTwin) {
      if (!isPerThread || entry->name.substr(0, entry->name.rfind('_')) != chosen) continue;
    } else if (entry->since > version) {
      found.existsLater = true;
      continue;
    }
    chosen = entry->name;
    found.function = reinterpret_cast<void*>(entry->function);
  }
  return found;
}

}  // namespace cudaemu::driver
