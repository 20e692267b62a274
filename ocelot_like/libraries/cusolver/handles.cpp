// The handles, and the entry points that compute nothing.

#include "ocelot_like/libraries/cusolver/handles.h"

#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/libraries/common/version.h"

using namespace cudaemu::cusolver;
using namespace cudaemu::device;

namespace cudaemu::cusolver {
namespace {

/// The choice of an algorithm, or the limits of an iteration. LAPACK converges whatever they say, and always sorts.
template <class Handle>
struct Options : Object {};

template <class Handle>
void createOptions(Handle* handle) {
  require(handle != nullptr);
  *handle = std::make_shared<Options<Handle>>()->publish();
}

template <class Handle>
std::shared_ptr<Object> optionsOf(Handle handle) {
  return find<Options<Handle>>(handle, cudaErrorInvalidValue);
}

Version version() { return isBuiltWithCuda12() ? Version{11, 7, 5} : Version{12, 0, 4}; }

}  // namespace

cusolverStatus_t statusOf(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return CUSOLVER_STATUS_SUCCESS;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return CUSOLVER_STATUS_NOT_INITIALIZED;
    case cudaErrorMemoryAllocation: return CUSOLVER_STATUS_ALLOC_FAILED;
    case cudaErrorInvalidValue: return CUSOLVER_STATUS_INVALID_VALUE;
    case cudaErrorNotSupported: return CUSOLVER_STATUS_NOT_SUPPORTED;
    default: return CUSOLVER_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace cudaemu::cusolver

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return call([&] {
    require(handle != nullptr);
    *handle = std::make_shared<SolverHandle>()->publish(&Context::current());
  });
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return call([&] {
    SolverHandle::of(handle)->retire();
    Context::current().synchronize();
  });
}

cusolverStatus_t cusolverGetVersion(int* number) {
  return call([&] { at(number) = version().number(); });
}

cusolverStatus_t cusolverGetProperty(libraryPropertyType type, int* value) {
  return call([&] { at(value) = version().property(type); });
}

cusolverStatus_t cusolverDnSetAdvOptions(cusolverDnParams_t options, cusolverDnFunction_t /*function*/,
                                         cusolverAlgMode_t /*mode*/) {
  return call([&] { optionsOf(options); });
}

#define SETTING(Name, field)                                                                              \
  cusolverStatus_t cusolverDnSet##Name(cusolverDnHandle_t handle, decltype(SolverHandle::field) value) {  \
    return call([&] { SolverHandle::of(handle)->field = value; });                                        \
  }                                                                                                       \
  cusolverStatus_t cusolverDnGet##Name(cusolverDnHandle_t handle, decltype(SolverHandle::field)* value) { \
    return call([&] { at(value) = SolverHandle::of(handle)->field; });                                    \
  }
SETTING(Stream, stream)
SETTING(DeterministicMode, deterministicMode)
SETTING(MathMode, mathMode)
SETTING(EmulationStrategy, emulationStrategy)
#undef SETTING

#define OPTIONS(Name, Handle)                                \
  cusolverStatus_t cusolverDnCreate##Name(Handle* options) { \
    return call([&] { createOptions(options); });            \
  }                                                          \
  cusolverStatus_t cusolverDnDestroy##Name(Handle options) { \
    return call([&] { optionsOf(options)->retire(); });      \
  }
OPTIONS(Params, cusolverDnParams_t)
OPTIONS(SyevjInfo, syevjInfo_t)
OPTIONS(GesvdjInfo, gesvdjInfo_t)
#undef OPTIONS

// As if one sweep had converged.
#define JACOBI(stem)                                                                                               \
  cusolverStatus_t cusolverDnX##stem##SetTolerance(stem##Info_t options, double /*tolerance*/) {                   \
    return call([&] { optionsOf(options); });                                                                      \
  }                                                                                                                \
  cusolverStatus_t cusolverDnX##stem##SetMaxSweeps(stem##Info_t options, int /*sweeps*/) {                         \
    return call([&] { optionsOf(options); });                                                                      \
  }                                                                                                                \
  cusolverStatus_t cusolverDnX##stem##SetSortEig(stem##Info_t options, int /*sorts*/) {                            \
    return call([&] { optionsOf(options); });                                                                      \
  }                                                                                                                \
  cusolverStatus_t cusolverDnX##stem##GetResidual(cusolverDnHandle_t /*handle*/, stem##Info_t options,             \
                                                  double* value) {                                                 \
    return call([&] { optionsOf(options), at(value) = 0; });                                                       \
  }                                                                                                                \
  cusolverStatus_t cusolverDnX##stem##GetSweeps(cusolverDnHandle_t /*handle*/, stem##Info_t options, int* value) { \
    return call([&] { optionsOf(options), at(value) = 1; });                                                       \
  }
JACOBI(syevj)
JACOBI(gesvdj)
#undef JACOBI
