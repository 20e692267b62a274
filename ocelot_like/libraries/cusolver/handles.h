#pragma once

#include "ocelot_like/libraries/common/call.h"

// NVIDIA's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cusolverDn.h>
#pragma GCC visibility pop

namespace cudaemu::cusolver {

using namespace libraries;

cusolverStatus_t statusOf(cudaError_t error);

/// `api::enter` for a function of cuSOLVER.
template <class Body>
cusolverStatus_t call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return statusOf(api::callFromLibrary(name, body));
}

struct SolverHandle : device::Object {
  static std::shared_ptr<SolverHandle> of(void* handle) {
    return device::find<SolverHandle>(handle, cudaErrorInitializationError);
  }

  cudaStream_t stream = nullptr;
  // These change nothing here.
  cusolverDeterministicMode_t deterministicMode = CUSOLVER_DETERMINISTIC_RESULTS;
  cusolverMathMode_t mathMode = CUSOLVER_DEFAULT_MATH;
  cudaEmulationStrategy emulationStrategy{};
};

}  // namespace cudaemu::cusolver
