#include <string_view>

#include "ocelot_like/api/common/unsupported.h"
#include "ocelot_like/loader/interpose.h"

namespace {

[[gnu::noinline]] int notSupported(const char* name) {
  constexpr int kStatusNotSupported = 15;  // cuBLAS's header would declare the names that are defined here.
  cudaemu::api::notSupported(name, cudaemu::device::Api::Library);
  return kStatusNotSupported;
}

}  // namespace

// A real definition takes the place of a weak one. Neither these nor the table need to know any parameters.
#define X(name) \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() { return notSupported(#name); }
#define ROUTINE(name, ...) extern "C" [[gnu::visibility("default")]] int name();
#define TRANSFER ROUTINE
#define BOTH(name, ...) ROUTINE(name, __VA_ARGS__) ROUTINE(name##_64, __VA_ARGS__)
#include "ocelot_like/libraries/cublas/entry_points.def"
#undef X
#undef ROUTINE

namespace cudaemu::cublas {

void intercept(loader::Export& function) {
  static constinit const std::pair<std::string_view, int (*)()> kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define ROUTINE X
#include "ocelot_like/libraries/cublas/entry_points.def"
  };
  for (const auto& [name, ours] : kEntryPoints) {
    if (name == function.name) function.ours = reinterpret_cast<void*>(ours);
  }
}

}  // namespace cudaemu::cublas
