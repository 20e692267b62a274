#include <utility>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

using namespace cudaemu::device;

namespace {

constexpr const char* kUnrecognised = "unrecognized error code";

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return #name;
#include "ocelot_like/api/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return text;
#include "ocelot_like/api/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}

cudaError_t cudaPeekAtLastError() {
  if (thisThread().hasIgnoredError) cudaemu::api::call([] { state().ignoredErrors.forgiveRuntimeErrors(); });
  return thisThread().lastError;
}

cudaError_t cudaGetLastError() {
  cudaPeekAtLastError();
  return std::exchange(thisThread().lastError, cudaSuccess);
}
