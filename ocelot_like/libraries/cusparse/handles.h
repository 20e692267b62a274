#pragma once

#include "ocelot_like/libraries/cusparse/views.h"

namespace cudaemu::cusparse {

/// The runtime's error that stands for CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED.
inline constexpr cudaError_t kWrongMatrixType = cudaErrorInvalidChannelDescriptor;
cusparseStatus_t statusOf(cudaError_t error);

/// `api::enter` for a function of cuSPARSE.
template <class Body>
cusparseStatus_t call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  return statusOf(api::callFromLibrary(name, body));
}

/// What every routine asks for. Nothing is kept there, but it is marked as written, so that the tools find a workspace
/// which is missing, or which two streams share.
inline constexpr size_t kWorkspaceBytes = 16;

/// For a routine that a GPU never runs without one.
inline void requireWorkspace(const void* workspace) {
  if (workspace == nullptr)
    refuse("is given a null pointer as its buffer", "allocate what its bufferSize call asks for");
}

/// A number that was read from the host during the call, or is read from the device when its turn comes.
struct Scalar {
  Number operator()(Task& task) const;

  const char* name = "";
  Array onDevice{};
  Number value{};
};

struct SparseHandle {
  Scalar scalar(const char* name, Array given) const;
  Scalar scalar(const char* name, const void* address, cudaDataType type) const {
    return scalar(name, {const_cast<void*>(address), valueTypeOf(type)});
  }
  void run(void* workspace, std::function<void(Task&)> body, bool waits = false) const;
  /// Stores what the body gives. Waits for that, unless the pointer mode puts results on the device.
  void runFor(Array result, void* workspace, std::function<Number(Task&)> body) const;

  cudaStream_t stream = nullptr;
  cusparsePointerMode_t pointerMode = CUSPARSE_POINTER_MODE_HOST;
};

inline SparseHandle& of(cusparseHandle_t handle) { return held<SparseHandle>(handle); }

}  // namespace cudaemu::cusparse
