#pragma once

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/libraries/common/call.h"

// NVIDIA's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

namespace cudaemu::cublas {

using namespace libraries;

cublasStatus_t statusOf(cudaError_t error);

/// `api::enter` for a function of cuBLAS.
template <class Body>
cublasStatus_t call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return statusOf(api::callFromLibrary(name, body));
}

// cublasSetMatrix and its kin.
void transferMatrix(cudaMemcpyKind kind, int64_t rows, int64_t columns, int64_t size, const void* from,
                    int64_t fromLeading, void* to, int64_t toLeading,
                    device::Asynchrony asynchrony = device::kSynchronous);
void transferVector(cudaMemcpyKind kind, int64_t n, int64_t size, const void* from, int64_t fromStep, void* to,
                    int64_t toStep, device::Asynchrony asynchrony = device::kSynchronous);

/// A handle of cuBLAS or of cuBLASLt.
struct BlasHandle : device::Object {
  static std::shared_ptr<BlasHandle> of(void* handle);

  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointerMode{};
  // These change nothing here.
  cublasAtomicsMode_t atomicsMode{};
  cublasMath_t mathMode{};
  cublasEmulationStrategy_t emulationStrategy{};
  int smCountTarget = 0;
};

}  // namespace cudaemu::cublas
