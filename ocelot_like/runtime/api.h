#pragma once

// The toolkit's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <new>

#include "ocelot_like/model/process.h"

/// For the entry points that the toolkit's public header does not declare.
#define CUDAEMU_EXPORT extern "C" [[gnu::visibility("default")]]

namespace cudaemu::runtime {

/// Runs the body of an entry point. Turns a failure into the call's result and the thread's last error.
template <class Body>
cudaError_t call(Body body) noexcept {
  try {
    body(model::Process::get());
    return cudaSuccess;
  } catch (const model::Failure& failure) {
    return model::thisThread().lastError = failure.error;
  } catch (const std::bad_alloc&) {
    return model::thisThread().lastError = cudaErrorMemoryAllocation;
  }
}

}  // namespace cudaemu::runtime
