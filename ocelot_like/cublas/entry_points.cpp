#include "ocelot_like/cublas/entry_points.h"

#include <algorithm>
#include <cstdarg>

#include "ocelot_like/cublas/lt.h"
#include "ocelot_like/cublas/routines.h"
#include "ocelot_like/runtime/entry_points.h"
#include "ocelot_like/runtime/forward.h"

namespace cudaemu::cublas {
namespace {

[[gnu::noinline]] int refuse(const char* name) {
  const cudaError_t before = model::thisThread().lastError;
  runtime::notSupported(name);
  model::thisThread().lastError = before;
  return static_cast<int>(Status::NotSupported);
}

[[gnu::noinline]] void* named(const char* name, void* function) {
  model::thisThread().next.name = name;
  return function;
}

struct Routine {
  const char* family;
  const char* types;
  const char* stem;
};

constinit thread_local Routine entered{};

/// Every parameter of a routine is an integer or a pointer, so one function can take them all.
Status compute(void* handle, ...) {
  va_list rest;
  va_start(rest, handle);
  const Status status = call([&] {
    const auto library = Library::of(handle);
    for (const std::span<const Family> families : {blasFamilies(), extensionFamilies()}) {
      const auto family = std::ranges::find(families, std::string_view(entered.family), &Family::name);
      if (family == families.end()) continue;
      Call routine(family->signature, [&] { return va_arg(rest, int64_t); }, entered.types);
      routine.stem = entered.stem;
      routine.stream = library->stream;
      routine.scalarsAreOnDevice = library->modes["PointerMode"] != 0;
      return family->describe(routine);
    }
    model::giveUp(std::string(model::thisThread().call.name) + " is not supported");
  });
  va_end(rest);
  return status;
}

[[gnu::noinline]] void* routine(const char* name, const char* family, const char* types, const char* stem) {
  entered = {family, types, stem};
  return named(name, reinterpret_cast<void*>(compute));
}

}  // namespace

#define X(name) \
  CUDAEMU_EXPORT int name() { return refuse(#name); }
#define SAME(name, function) CUDAEMU_FORWARD(name, return named(#name, reinterpret_cast<void*>(function)))
#define ROUTINE(name, family, types, stem) CUDAEMU_FORWARD(name, return routine(#name, #family, #types, #stem))
#define BOTH(name, family, types, stem) ROUTINE(name, family, types, stem) ROUTINE(name##_64, family, types, stem)
#include "ocelot_like/cublas/entry_points.def"
#undef X
#undef SAME
#undef ROUTINE

void* findEntryPoint(std::string_view name) {
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  static constinit const std::pair<std::string_view, int (*)()> kEntryPoints[] = {
#define X(name, ...) {#name, name},
#define SAME X
#define ROUTINE X
#include "ocelot_like/cublas/entry_points.def"
  };
  for (const auto& [known, function] : kEntryPoints) {
    if (known == name) return reinterpret_cast<void*>(function);
  }
  return nullptr;
}

}  // namespace cudaemu::cublas
