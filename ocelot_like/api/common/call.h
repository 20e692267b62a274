#pragma once

// The toolkit's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <span>

#include "ocelot_like/device/failure.h"
#include "ocelot_like/device/thread_state.h"

/// For the entry points that the toolkit's public headers do not declare.
#define CUDAEMU_EXPORT extern "C" [[gnu::visibility("default")]]

namespace cudaemu::api {

using device::Api;
using device::ApiCall;

cudaError_t enterErased(const ApiCall& call, cudaError_t (*run)(void*), void* body) noexcept;

/// Runs the body of an entry point with the model locked. Turns a failure into the call's result, and for the runtime
/// into the thread's last error. One entry point may call another; only the outer `call` counts.
template <class Body>
cudaError_t enter(const ApiCall& call, Body body) noexcept {
  return enterErased(
      call,
      [](void* erased) {
        (*static_cast<Body*>(erased))();
        return cudaSuccess;
      },
      &body);
}

/// `enter` for a function of the runtime.
template <class Body>
cudaError_t call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return enter({name}, body);
}

template <class Body>
cudaError_t callFromLibrary(const char* name, Body body) noexcept {
  return enter({name, Api::Library}, body);
}

/// Passes on the failure of another entry point.
inline void check(cudaError_t result) { device::require(result == cudaSuccess, result); }

/// An array argument. Fails if it is null and should not be.
template <class T>
std::span<T> listOf(T* first, size_t count) {
  device::require(first != nullptr || count == 0);
  return {first, count};
}

}  // namespace cudaemu::api
