#pragma once

// The toolkit's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "ocelot_like/runtime/api.h"

namespace cudaemu::driver {

using runtime::check;
using runtime::listOf;

/// Like `runtime::call`, but it needs cuInit, never makes a context current, and leaves the last error alone.
template <class Body>
CUresult call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return static_cast<CUresult>(
      runtime::enter(name, true, [](void* erased) { (*static_cast<Body*>(erased))(); }, &body));
}

inline void check(CUresult result) { check(static_cast<cudaError_t>(result)); }

/// The model takes copies in the runtime's form.
cudaMemcpy3DParms copyOf(const CUDA_MEMCPY3D& p);

inline void* pointerOf(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace cudaemu::driver
