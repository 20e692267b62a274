#include "ocelot_like/driver/entry_points.h"

#include <algorithm>

#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/runtime/entry_points.h"
#include "ocelot_like/runtime/forward.h"

namespace {

void* asDriverCall(const char* name, int (*target)()) {
  cudaemu::model::Entrance& next = cudaemu::model::thisThread().next;
  next.name = name;
  next.isDriver = true;
  return reinterpret_cast<void*>(target);
}

}  // namespace

// NOLINTBEGIN(*-redundant-declaration, bugprone-macro-parentheses)
#define DECLARE(name) extern "C" [[gnu::weak, gnu::visibility("default")]] int name();
#define X(name, since) DECLARE(name)
#define SAME(name, since, target) DECLARE(name) DECLARE(target)
#define PER_THREAD(name, target) DECLARE(name)
#include "ocelot_like/driver/entry_points.def"
#undef X
#undef SAME
#undef PER_THREAD

#define X(name, since) \
  int name() { return cudaemu::runtime::notSupported(#name, true); }
#define SAME(name, since, target) CUDAEMU_FORWARD(name, return asDriverCall(#name, target))
#define PER_THREAD(name, target) \
  CUDAEMU_FORWARD(name, cudaemu::model::thisThread().next.isPerThread = true; return reinterpret_cast<void*>(target))
#include "ocelot_like/driver/entry_points.def"
#undef X
#undef SAME
#undef PER_THREAD
// NOLINTEND(*-redundant-declaration, bugprone-macro-parentheses)

namespace cudaemu::driver {
namespace {

constexpr int kPerThreadTwin = -1;

struct EntryPoint {
  std::string_view name;
  int (*function)();
  int since;
};

// NOLINTNEXTLINE(*-avoid-c-arrays)
constinit const EntryPoint kEntryPoints[] = {
#define X(name, since) {#name, name, since},
#define SAME(name, since, target) X(name, since)
#define PER_THREAD(name, target) X(name, kPerThreadTwin)
#include "ocelot_like/driver/entry_points.def"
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
