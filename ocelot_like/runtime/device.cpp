#include <utility>

#include "ocelot_like/runtime/api.h"

using namespace cudaemu;
using model::Process;
using runtime::call;

cudaError_t cudaDeviceSynchronize() {
  return call(
      [&](Process& process) { process.contexts().at(static_cast<size_t>(model::thisThread().device)).synchronize(); });
}

cudaError_t cudaPeekAtLastError() { return model::thisThread().lastError; }

cudaError_t cudaGetLastError() { return std::exchange(model::thisThread().lastError, cudaSuccess); }
