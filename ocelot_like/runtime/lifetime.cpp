// What happens when the process exits, and when it calls what we lack.

#include <fmt/core.h>

#include <cstdlib>

#include "ocelot_like/runtime/api.h"
#include "ocelot_like/runtime/entry_points.h"

namespace cudaemu::runtime {
namespace {

/// Registered before the program's own handlers and destructors, so it runs after them.
[[gnu::constructor]] void watchExit() {
  on_exit(
      [](int status, void* /*unused*/) {
        model::Process* process = model::Process::ifStarted();
        const int ours = process == nullptr ? status : process->conclude(status);
        if (ours != status) std::exit(ours);  // glibc goes on with the remaining handlers.
      },
      nullptr);
}

}  // namespace

int notSupported(const char* name) {
  return call([&](model::Process& process) {
    process.collector().addIncomplete(
        fmt::format("the program calls {}, which is not supported; avoid it in this build", name));
    model::fail(cudaErrorNotSupported);
  });
}

}  // namespace cudaemu::runtime
