#include <utility>

#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/thread_state.h"
#include "ocelot_like/runtime/api.h"

using namespace cudaemu::model;

namespace {

constexpr const char* kUnrecognised = "unrecognized error code";

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return #name;
#include "ocelot_like/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return text;
#include "ocelot_like/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}

cudaError_t cudaPeekAtLastError() {
  if (thisThread().hasUncheckedLaunch) cudaemu::runtime::call([] { forgiveRefusedLaunches(); });
  return thisThread().lastError;
}

cudaError_t cudaGetLastError() {
  cudaPeekAtLastError();
  return std::exchange(thisThread().lastError, cudaSuccess);
}
