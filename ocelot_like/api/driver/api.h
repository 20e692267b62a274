#pragma once

// The toolkit's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "ocelot_like/api/common/call.h"

namespace cudaemu::driver {

using api::check;
using api::listOf;

/// `api::enter` for a function of the driver.
template <class Body>
CUresult call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return static_cast<CUresult>(api::enter({name, api::Api::Driver}, body));
}

inline void check(CUresult result) { check(static_cast<cudaError_t>(result)); }

/// The model takes copies in the runtime's form.
cudaMemcpy3DParms copyOf(const CUDA_MEMCPY3D& p);

inline void* pointerOf(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace cudaemu::driver
