// The handle, and the entry points that compute nothing.

#include "ocelot_like/libraries/cublas/handles.h"

#include <utility>

#include "ocelot_like/device/context.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/toolkit.h"

using namespace cudaemu::cublas;
using namespace cudaemu::device;

namespace cudaemu::cublas {
namespace {

std::pair<const char*, const char*> describeStatus(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return {"CUBLAS_STATUS_SUCCESS", "success"};
    case CUBLAS_STATUS_NOT_INITIALIZED: return {"CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"};
    case CUBLAS_STATUS_ALLOC_FAILED: return {"CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"};
    case CUBLAS_STATUS_INVALID_VALUE: return {"CUBLAS_STATUS_INVALID_VALUE", "an argument is not valid"};
    case CUBLAS_STATUS_ARCH_MISMATCH: return {"CUBLAS_STATUS_ARCH_MISMATCH", "the device lacks a feature"};
    case CUBLAS_STATUS_MAPPING_ERROR: return {"CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory failed"};
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return {"CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to run on the GPU"};
    case CUBLAS_STATUS_INTERNAL_ERROR: return {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"};
    case CUBLAS_STATUS_NOT_SUPPORTED: return {"CUBLAS_STATUS_NOT_SUPPORTED", "the request is not supported"};
    default: return {"<unknown>", "<unknown>"};
  }
}

/// A copy that fails is a mapping error.
void copyMatrix(int rows, int columns, int size, const void* from, int fromLeading, void* to, int toLeading,
                cudaMemcpyKind kind, Asynchrony asynchrony) {
  require(rows >= 0 && columns >= 0 && size > 0 && fromLeading > 0 && toLeading > 0);
  const auto bytes = [&](int count) { return static_cast<uint64_t>(count) * static_cast<uint64_t>(size); };
  try {
    perform(prepareCopy({to, bytes(toLeading)}, {from, bytes(fromLeading)},
                        {bytes(rows), static_cast<uint64_t>(columns)}, kind),
            asynchrony);
  } catch (const Failure&) {
    fail(cudaErrorMapBufferObjectFailed);
  }
}

}  // namespace

cublasStatus_t statusOf(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return CUBLAS_STATUS_SUCCESS;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return CUBLAS_STATUS_NOT_INITIALIZED;
    case cudaErrorMemoryAllocation: return CUBLAS_STATUS_ALLOC_FAILED;
    case cudaErrorInvalidValue: return CUBLAS_STATUS_INVALID_VALUE;
    case cudaErrorMapBufferObjectFailed: return CUBLAS_STATUS_MAPPING_ERROR;
    case cudaErrorNotSupported: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

std::shared_ptr<BlasHandle> BlasHandle::of(void* handle) {
  return device::find<BlasHandle>(handle, cudaErrorInitializationError);
}

void transferMatrix(cudaMemcpyKind kind, int64_t rows, int64_t columns, int64_t size, const void* from,
                    int64_t fromLeading, void* to, int64_t toLeading, Asynchrony asynchrony) {
  copyMatrix(toInt(rows), toInt(columns), toInt(size), from, toInt(fromLeading), to, toInt(toLeading), kind,
             asynchrony);
}

void transferVector(cudaMemcpyKind kind, int64_t n, int64_t size, const void* from, int64_t fromStep, void* to,
                    int64_t toStep, Asynchrony asynchrony) {
  const bool isDense = fromStep == 1 && toStep == 1;
  if (isDense && n > 0) return transferMatrix(kind, n, 1, size, from, n, to, n, asynchrony);
  transferMatrix(kind, 1, n, size, from, fromStep, to, toStep, asynchrony);
}

}  // namespace cudaemu::cublas

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call([&] {
    require(handle != nullptr);
    *handle = std::make_shared<BlasHandle>()->publish(&Context::current());
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return call([&] {
    BlasHandle::of(handle)->retire();
    Context::current().synchronize();
  });
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return cublasCreate_v2(reinterpret_cast<cublasHandle_t*>(handle));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return cublasDestroy_v2(reinterpret_cast<cublasHandle_t>(handle));
}

size_t cublasLtGetVersion() { return isBuiltWithCuda12() ? 120900 : 130000; }
size_t cublasGetCudartVersion() { return static_cast<size_t>(runtimeVersion()); }
size_t cublasLtGetCudartVersion() { return cublasGetCudartVersion(); }

cublasStatus_t cublasGetVersion_v2(cublasHandle_t /*handle*/, int* version) {
  return call([&] { at(version) = static_cast<int>(cublasLtGetVersion()); });
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  return call([&] {
    require(static_cast<unsigned>(type) <= PATCH_LEVEL);
    const size_t version = cublasLtGetVersion();
    at(value) = static_cast<int>(std::array{version / 10000, version / 100, version}[type] % 100);
  });
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int* value) { return cublasGetProperty(type, value); }

const char* cublasGetStatusName(cublasStatus_t status) { return describeStatus(status).first; }
const char* cublasLtGetStatusName(cublasStatus_t status) { return describeStatus(status).first; }
const char* cublasGetStatusString(cublasStatus_t status) { return describeStatus(status).second; }
const char* cublasLtGetStatusString(cublasStatus_t status) { return describeStatus(status).second; }

// No routine here needs a workspace.
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* /*workspace*/, size_t /*size*/) {
  return call([&] { BlasHandle::of(handle); });
}

#define SETTING(Name, field, isValid)                                                         \
  cublasStatus_t cublasSet##Name(cublasHandle_t handle, decltype(BlasHandle::field) value) {  \
    return call([&] {                                                                         \
      const auto found = BlasHandle::of(handle);                                              \
      require(isValid);                                                                       \
      found->field = value;                                                                   \
    });                                                                                       \
  }                                                                                           \
  cublasStatus_t cublasGet##Name(cublasHandle_t handle, decltype(BlasHandle::field)* value) { \
    return call([&] { at(value) = BlasHandle::of(handle)->field; });                          \
  }
SETTING(Stream_v2, stream, true)
SETTING(PointerMode_v2, pointerMode, static_cast<unsigned>(value) <= CUBLAS_POINTER_MODE_DEVICE)
SETTING(AtomicsMode, atomicsMode, static_cast<unsigned>(value) <= CUBLAS_ATOMICS_ALLOWED)
SETTING(MathMode, mathMode, static_cast<unsigned>(value) < 2 * CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
SETTING(EmulationStrategy, emulationStrategy, static_cast<unsigned>(value) <= CUBLAS_EMULATION_STRATEGY_EAGER)
SETTING(SmCountTarget, smCountTarget, value >= 0)
#undef SETTING
