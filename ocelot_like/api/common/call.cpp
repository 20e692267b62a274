#include "ocelot_like/api/common/call.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "emulator/host/access_watch.h"
#include "emulator/host/float_mode.h"
#include "ocelot_like/api/common/unsupported.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/process/emulation.h"

namespace cudaemu::api {
namespace {

/// A GPU refuses all but a few calls from a host function. One that waited for its own stream would never return.
void requirePermitted(std::string_view name) {
  constexpr std::array kPermitted{"__cuda",           "Error",       "Version", "Count", "EventQuery",
                                  "EventSynchronize", "EventElapsed"};
  if (std::ranges::any_of(kPermitted, [&](const char* part) { return name.find(part) != std::string_view::npos; }))
    return;
  device::reportMisuse({.what = "is called from a stream's host function",
                        .note = "CUDA does not permit that. The call does nothing.",
                        .hint = "have the host function tell another thread to make the call"});
  device::fail(cudaErrorNotPermitted);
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

cudaError_t attempt(cudaError_t (*run)(void*), void* body) {
  try {
    device::machine();
    if (device::thisThread().isInHostFunction) requirePermitted(device::thisThread().call.name);
    return run(body);
  } catch (const device::Failure& failure) {
    // An entry point that another has called knows more than the outer one, which only passes the error on.
    if (device::thisThread().failure.error != failure.error) device::thisThread().failure = failure;
    return failure.error;
  } catch (const std::exception& error) {
    device::thisThread().call.isReported = true;
    device::emulation().reporter.noteFailure(device::thisThread().call.name, error);
    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? cudaErrorMemoryAllocation : cudaErrorUnknown;
  }
}

/// A host that polls until its work succeeds goes on after an error too.
void noteFailedQuery(const device::State& state, std::string_view name) {
  if (state.emulation == nullptr || !device::emulation().hostWatch.isWatching()) return;
  if (name.find("Query") != std::string_view::npos || name.find("ElapsedTime") != std::string_view::npos)
    device::emulation().hostWatch.noteQuery(device::caller());
}

void noteRefusal(device::State& state, device::ThreadState& thread) {
  device::Failure failure = std::exchange(thread.failure, {});
  if (failure.error == cudaSuccess || failure.error == cudaErrorNotReady) return;
  const char* name = thread.call.api == Api::Library ? nullptr : cudaGetErrorName(failure.error);
  state.ignoredErrors.note(std::move(failure), name);
}

}  // namespace

cudaError_t enterErased(const ApiCall& call, cudaError_t (*run)(void*), void* body) noexcept {
  device::ThreadState& thread = device::thisThread();
  if (thread.call.name != nullptr) return attempt(run, body);

  device::State& state = device::state();
  cudaError_t result = cudaErrorInitializationError;
  if (!call.isDriver()) state.isDriverInitialised.store(true, std::memory_order_relaxed);
  if (state.isDriverInitialised && !state.isForkedChild) {
    const emulator::InsideCudaCall inside(call.name);
    const emulator::DefaultFloatMode mode;
    const CancellationDeferred deferred;
    const std::scoped_lock lock(state.mutex);
    thread.call = call;
    if (!state.ipc.imports.empty()) device::dropStaleImports();
    result = attempt(run, body);
    if (result != cudaSuccess) {
      noteFailedQuery(state, call.name);
      noteRefusal(state, thread);
    }
    thread.call = {};
  }
  if (result != cudaSuccess && result != cudaErrorNotReady && call.api == Api::Runtime) thread.lastError = result;
  return result;
}

int notSupported(const char* name, Api api) {
  return enter({name, api}, [] {
    std::string_view called = device::thisThread().call.name;
    called = called.substr(0, called.rfind("_ptsz"));  // The program's source has no such suffix.
    device::giveUp(fmt::format("the program calls {}, which is not supported; avoid it in this build", called));
  });
}

}  // namespace cudaemu::api
