// What happens as the library loads, and as the process exits.

#include <dlfcn.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/exit.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/preload/exec.h"
#include "ocelot_like/preload/redirect.h"
#include "ocelot_like/process/exit.h"
#include "ocelot_like/process/library_folder.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::preload {
namespace {

/// Under a launcher, a process that turns out to be nvcc, by whatever path it was run, becomes `cudaemu nvcc`.
void handOverNvcc(std::span<char*> arguments) {
  char* launcher = std::getenv(run::kNvccWrapperVariable);
  std::string program(PATH_MAX, 0);
  if (launcher == nullptr || *launcher == 0 || readlink("/proc/self/exe", program.data(), program.size() - 1) < 0)
    return;
  if (!std::string_view(program.c_str()).ends_with("/nvcc")) return;
  setenv(run::kNvccVariable, program.c_str(), 1);
  std::string command = "nvcc";
  std::vector<char*> words{launcher, command.data()};
  words.insert(words.end(), arguments.begin() + 1, arguments.end());
  words.push_back(nullptr);
  execv(launcher, words.data());
}

/// NVTX finds a tool only through this variable. A tool that the user has chosen keeps its place.
void offerToNvtx() {
  constexpr const char* kVariable = "NVTX_INJECTION64_PATH";
  if (std::getenv(kVariable) != nullptr) return;
  // A shell has a `setenv` of its own, which must not run before its `main`.
  const auto set = reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"));
  if (set != nullptr) set(kVariable, (process::libraryFolder() / "cudaemu/nvtx.so").c_str(), 0);
}

constinit std::atomic<int> quickStatus = -1;

/// The handlers are registered before the program's own handlers and destructors, so they run after them.
[[gnu::constructor]] void onLoad(int count, char** arguments) {
  handOverNvcc({arguments, static_cast<size_t>(count)});
  device::state();  // Made now, it is there for signal handlers and the children of `vfork`.
  on_exit(
      [](int status, void* /*unused*/) {
        const int ours = device::conclude(status);
        if (ours != status) std::exit(ours);  // glibc goes on with the remaining handlers.
      },
      nullptr);
  std::at_quick_exit([] {
    if (quickStatus >= 0) _exit(quickStatus);
  });
  offerToNvtx();
  redirectProgram();
  if (!followExec() && run::runVariable(run::kRunFolderVariable) != nullptr)
    api::call([] { device::giveUp("the system forbids changing code in memory, so children cannot be followed"); });
}

}  // namespace

}  // namespace cudaemu::preload

// These skip the exit handlers, but must not hide a finding. Python's worker processes end so.

CUDAEMU_EXPORT void _exit(int status) {
  cudaemu::process::endProcess(cudaemu::device::concludeWithoutHandlers(status));
}

CUDAEMU_EXPORT void _Exit(int status) noexcept { _exit(status); }

CUDAEMU_EXPORT void quick_exit(int status) noexcept {
  cudaemu::preload::quickStatus = status & 0xff;
  reinterpret_cast<void (*)(int)>(dlsym(RTLD_NEXT, "quick_exit"))(status);
  __builtin_unreachable();
}
