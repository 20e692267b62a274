#pragma once

#include <driver_types.h>

namespace cudaemu::model {

/// Ends an API call with this error. The entry point catches it; nothing is thrown into the program.
struct Failure {
  cudaError_t error;
};

[[noreturn]] inline void fail(cudaError_t error) { throw Failure{error}; }  // NOLINT(*-exception-baseclass)

inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) fail(error);
}

}  // namespace cudaemu::model
