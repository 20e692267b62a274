#pragma once

// The toolkit's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <span>

#include "ocelot_like/model/failure.h"
#include "ocelot_like/model/thread_state.h"

/// For the entry points that the toolkit's public header does not declare.
#define CUDAEMU_EXPORT extern "C" [[gnu::visibility("default")]]

namespace cudaemu::runtime {

cudaError_t enter(const char* name, bool isDriver, void (*run)(void*), void* body) noexcept;

/// Runs the body of an entry point with the model locked. Turns a failure into the call's result and the thread's
/// last error. One entry point may call another; findings name the outer.
template <class Body>
cudaError_t call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return enter(name, false, [](void* erased) { (*static_cast<Body*>(erased))(); }, &body);
}

/// For a call of another library, which leaves the runtime's last error alone.
template <class Body>
cudaError_t callQuietly(const char* name, Body body) noexcept {
  const cudaError_t before = model::thisThread().lastError;
  const cudaError_t result = call(body, name);
  model::thisThread().lastError = before;
  return result;
}

/// Passes on the failure of another entry point.
inline void check(cudaError_t result) { model::require(result == cudaSuccess, result); }

/// An array argument. Fails if it is null and should not be.
template <class T>
std::span<T> listOf(T* first, size_t count) {
  model::require(first != nullptr || count == 0);
  return {first, count};
}

}  // namespace cudaemu::runtime
