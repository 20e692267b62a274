#pragma once

#include <driver_types.h>

#include <string>

namespace cudaemu::device {

/// Ends an API call with this error. The entry point catches it; nothing is thrown into the program.
struct Failure {
  cudaError_t error;
};

[[noreturn]] inline void fail(cudaError_t error) { throw Failure{error}; }

inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) fail(error);
}

/// Makes the run incomplete, and fails. The reason names the thing and the remedy.
[[noreturn]] void giveUp(std::string reason, cudaError_t error = cudaErrorNotSupported);

/// What an argument points to. Fails if it is null.
template <class T>
T& at(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// For an output that the caller may decline.
template <class T, class Value>
void setIfAsked(T* pointer, const Value& value) {
  if (pointer != nullptr) *pointer = value;
}

}  // namespace cudaemu::device
