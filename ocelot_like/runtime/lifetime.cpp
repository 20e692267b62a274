// What happens as the library loads, as a call enters it, and as the process exits.

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <utility>

#include "emulator/default_float_mode.h"
#include "ocelot_like/config/environment.h"
#include "ocelot_like/interposed/exec.h"
#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/host_function.h"
#include "ocelot_like/model/last_resort.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/runtime/api.h"
#include "ocelot_like/runtime/entry_points.h"

namespace cudaemu::runtime {
namespace {

/// A GPU refuses all but a few calls from a host function. One that waited for its own stream would never return.
void requirePermitted(std::string_view name) {
  constexpr std::array kPermitted{"__cuda",           "Error",       "Version", "Count", "EventQuery",
                                  "EventSynchronize", "EventElapsed"};
  if (std::ranges::any_of(kPermitted, [&](const char* part) { return name.find(part) != std::string_view::npos; }))
    return;
  model::reportMisuse({.what = "is called from a stream's host function",
                       .note = "CUDA does not permit that. The call does nothing.",
                       .hint = "have the host function tell another thread to make the call"});
  model::fail(cudaErrorNotPermitted);
}

/// `pthread_cancel` unwinds a thread that waits or writes, which through an entry point would abort the process.
class CancellationDeferred {
 public:
  CancellationDeferred() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  CancellationDeferred(const CancellationDeferred&) = delete;
  CancellationDeferred& operator=(const CancellationDeferred&) = delete;
  ~CancellationDeferred() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

cudaError_t attempt(void (*run)(void*), void* body) {
  try {
    model::machine();
    if (model::isInHostFunction) requirePermitted(model::thisThread().call.name);
    run(body);
    return cudaSuccess;
  } catch (const model::Failure& failure) {
    return failure.error;
  } catch (const std::exception& error) {
    model::noteFailure(model::thisThread().call.name, error);
    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? cudaErrorMemoryAllocation : cudaErrorUnknown;
  }
}

/// Under `cudaemu build`, a process that turns out to be nvcc, by whatever path it was run, becomes `cudaemu nvcc`.
void handOverNvcc(std::span<char*> arguments) {
  char* launcher = std::getenv(config::kNvccWrapperVariable);
  std::string program(PATH_MAX, 0);
  if (launcher == nullptr || *launcher == 0 || readlink("/proc/self/exe", program.data(), program.size() - 1) < 0)
    return;
  if (!std::string_view(program.c_str()).ends_with("/nvcc")) return;  // NOLINT(*-redundant-string-cstr)
  setenv(config::kNvccVariable, program.c_str(), 1);
  std::string command = "nvcc";
  std::vector<char*> words{launcher, command.data()};
  words.insert(words.end(), arguments.begin() + 1, arguments.end());
  words.push_back(nullptr);
  execv(launcher, words.data());
}

constinit std::atomic<int> quickStatus = -1;

/// The handlers are registered before the program's own handlers and destructors, so they run after them.
[[gnu::constructor]] void onLoad(int count, char** arguments) {
  handOverNvcc({arguments, static_cast<size_t>(count)});
  on_exit(
      [](int status, void* /*unused*/) {
        const int ours = model::conclude(status);
        if (ours != status) std::exit(ours);  // glibc goes on with the remaining handlers.
      },
      nullptr);
  std::at_quick_exit([] {
    if (quickStatus >= 0) _exit(quickStatus);
  });
  redirectProgram();
  if (!interposed::followExec() && config::runVariable(config::kRunFolderVariable) != nullptr)
    call([] { model::giveUp("the system forbids changing code in memory, so children cannot be followed"); });
}

}  // namespace

cudaError_t enter(const char* name, bool isDriver, void (*run)(void*), void* body) noexcept {
  model::ThreadState& thread = model::thisThread();
  model::Entrance entrance = std::exchange(thread.next, {});
  if (thread.call.name != nullptr) return attempt(run, body);
  if (entrance.name == nullptr) entrance.name = name;
  entrance.isDriver = entrance.isDriver || isDriver;
  cudaError_t result = cudaErrorInitializationError;
  static constinit std::atomic<bool> isDriverInitialised = false;  // By cuInit, or by any call of the runtime.
  if (!entrance.isDriver) isDriverInitialised.store(true, std::memory_order_relaxed);
  if (isDriverInitialised && !model::isForkedChild()) {
    const emulator::DefaultFloatMode mode;
    const CancellationDeferred deferred;
    const std::scoped_lock lock(model::modelMutex());
    thread.call = entrance;
    result = attempt(run, body);
    thread.call = {};
  }
  if (result != cudaSuccess && result != cudaErrorNotReady && !entrance.isDriver) thread.lastError = result;
  return result;
}

int notSupported(const char* name, bool isDriver) {
  model::thisThread().next.isDriver |= isDriver;
  return call(
      [] {
        model::giveUp(fmt::format("the program calls {}, which is not supported; avoid it in this build",
                                  model::thisThread().call.name));
      },
      name);
}

}  // namespace cudaemu::runtime

// These skip the exit handlers, but must not hide a finding. Python's worker processes end so.
// NOLINTBEGIN(*-reserved-identifier, readability-inconsistent-declaration-parameter-name)

CUDAEMU_EXPORT void _exit(int status) { cudaemu::model::endProcess(cudaemu::model::concludeInHaste(status)); }

CUDAEMU_EXPORT void _Exit(int status) noexcept { _exit(status); }

CUDAEMU_EXPORT void quick_exit(int status) noexcept {
  cudaemu::runtime::quickStatus = status & 0xff;
  reinterpret_cast<void (*)(int)>(dlsym(RTLD_NEXT, "quick_exit"))(status);
  __builtin_unreachable();
}

// NOLINTEND(*-reserved-identifier, readability-inconsistent-declaration-parameter-name)
