#include "ocelot_like/runtime/entry_points.h"
#include "ocelot_like/cublas/routines.h"
#include "ocelot_like/runtime/forward.h"

namespace cudaemu::cublas {
namespace {

int refuse(const char* name) {
  const cudaError_t before = model::thisThread().lastError;
  runtime::notSupported(name);
  model::thisThread().lastError = before;
  return static_cast<int>(Status::NotSupported);
}

std::pair<const char*, const char*> describe(int status) {
  switch (status) {
    case 0: return {"CUBLAS_STATUS_SUCCESS", "success"};
    case 1: return {"CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"};
    case 3: return {"CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"};
    case 7: return {"CUBLAS_STATUS_INVALID_VALUE", "an argument is not valid"};
    case 8: return {"CUBLAS_STATUS_ARCH_MISMATCH", "the device lacks a feature"};
    case 11: return {"CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory failed"};
    case 13: return {"CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to run on the GPU"};
    case 14: return {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"};
    case 15: return {"CUBLAS_STATUS_NOT_SUPPORTED", "the request is not supported"};
    default: return {"<unknown>", "<unknown>"};
  }
}

const char* statusName(int status) {
  model::thisThread().next = {};
  return describe(status).first;
}

const char* statusString(int status) {
  model::thisThread().next = {};
  return describe(status).second;
}

template <class Function>
void* named(const char* name, Function* function) {
  model::thisThread().next.name = name;
  return reinterpret_cast<void*>(function);
}

}  // namespace

#define X(name) \
  CUDAEMU_EXPORT int name() { return refuse(#name); }
#define SAME(name, function) CUDAEMU_FORWARD(name, return named(#name, function))
#include "ocelot_like/cublas/entry_points.def"

}  // namespace cudaemu::cublas
