#pragma once

#include <map>

#include "ocelot_like/model/object.h"
#include "ocelot_like/runtime/api.h"

// cuBLAS's handle, and the entry points that compute nothing. Enumerations are `int`.

namespace cudaemu::cublas {

/// `cublasStatus_t`
enum class Status : int {  // NOLINT(performance-enum-size)
  Success = 0,
  NotInitialized = 1,
  AllocFailed = 3,
  InvalidValue = 7,
  MappingError = 11,
  ExecutionFailed = 13,
  NotSupported = 15,
};

Status statusOf(cudaError_t error);

template <class Body>
Status call(Body body) noexcept {
  return statusOf(runtime::callQuietly("cuBLAS", body));
}

/// An `int`, or in a `_64` routine an `int64_t`, as it arrives in a register or stack slot.
struct Int {
  operator int() const;  // NOLINT(*-explicit-*)
  int64_t bits;
};

bool takesWideIntegers();

struct Library : model::Object {
  static std::shared_ptr<Library> of(void* handle);

  cudaStream_t stream = nullptr;
  /// By the name that follows `cublasSet`. Only the pointer mode changes what a routine does.
  std::map<std::string_view, int> modes;
};

Status create(void** handle);
Status destroy(void* handle);
Status getVersion(void* handle, int* version);
Status getProperty(int type, int* value);
size_t version();
size_t runtimeVersion();
const char* statusName(int status);
const char* statusString(int status);
Status setStream(void* handle, cudaStream_t stream);
Status getStream(void* handle, cudaStream_t* stream);
Status setMode(void* handle, int mode);
Status getMode(void* handle, int* mode);
Status setWorkspace(void* handle, void* workspace, size_t size);
Status transferMatrix(Int rows, Int columns, Int size, const void* from, Int fromLeading, void* to, Int toLeading,
                      cudaStream_t stream);
Status transferVector(Int n, Int size, const void* from, Int fromStep, void* to, Int toStep, cudaStream_t stream);

}  // namespace cudaemu::cublas
