// The rows of entry_points.def that lead to another function.

// With this, cuda.h declares each version of a function under the name that the driver exports.
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#include <cudaProfiler.h>
#pragma GCC visibility pop
#undef __CUDA_API_VERSION_INTERNAL

#include "ocelot_like/api/common/thunk.h"
#include "ocelot_like/api/runtime/undeclared.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace cudaemu::api;

#define X(name, since)
#define SAME(name, since, target) \
  CUDAEMU_THUNK(name, decltype(name), forward({#name, Api::Driver}, target, arguments...))
#define PER_THREAD(name, target) \
  CUDAEMU_THUNK(name, decltype(name), forward({#target, Api::Driver, true}, target, arguments...))
#include "ocelot_like/api/driver/entry_points.def"
